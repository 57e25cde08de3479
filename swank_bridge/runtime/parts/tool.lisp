;;;; Functions that the agent has registered as tools.

(in-package #:swank-bridge-runtime)

(defun read-name (name package)
  (let ((*package* (or (find-package package) (return-from read-name nil)))
        (*read-eval* nil))
    (ignore-errors (read-from-string name))))

(defun missing-p (need)
  (let ((name (read-name (first need) (second need))))
    (not (and name (ignore-errors (if (symbolp name) (defined-p name) (fboundp name)))))))

(defun make-restorer (name)
  "A function that restores NAME's present definition and value, and says if they had changed."
  (flet ((state ()
           (let ((macro (macro-p name)))
             (list* macro
                    (and (not macro) (ignore-errors (fdefinition name)))
                    (and (symbolp name) (boundp name) (not (constantp name))
                         (list (symbol-value name)))))))
    (let ((before (state)))
      (lambda ()
        (unless (every #'eql before (state))
          (destructuring-bind (macro function &rest values) before
            (cond (macro (setf (macro-function name) macro))
                  (function (setf (fdefinition name) function)))
            (when values
              (setf (symbol-value name) (first values))))
          t)))))

(defun evaluate-need (need &optional newer)
  "Evaluate the code of NEED, then put back any of the NEWER definitions that it replaced.
The code is journalled whole, to keep its order, unless replaying it would replace one of those."
  (destructuring-bind (package code label) (subseq need 1 4)
    (let ((*package* (require-package package))
          (restorers (loop for (name package) in newer
                           collect (make-restorer (read-name name package))))
          (clashed nil))
      (unwind-protect
           (with-input-from-string (in code)
             (loop for form = (read in nil in) until (eq form in) do (eval (debuggable form))))
        (setf clashed (plusp (count-if #'funcall restorers))))
      (unless clashed
        (note-definition label code *package*)))))

(defun set-up (needs newer)
  "Evaluate NEEDS. A failure is only a warning, since the tool may work without that one."
  (dolist (need needs)
    (handler-case (handler-bind (#+sbcl (sb-kernel:redefinition-warning #'muffle-warning))
                    (evaluate-need need newer))
      (error (error)
        (warn "Restoring the tool, ~a failed: ~a" (fourth need) (report error 300))))))

(defun restore (needs newer)
  "Evaluate those of NEEDS, each (name package code label yields), that this image lacks.
Those with no name load libraries and make packages. NEWER, each (name package), is what the agent
has defined in this image."
  (let ((lacking (remove-if-not #'missing-p (remove nil needs :key #'first))))
    (set-up (remove-if #'first needs) newer)
    (mapc #'evaluate-need
          (remove-if (lambda (need) (and (fifth need) (not (missing-p need)))) lacking))))

(defvar *tools* (make-hash-table :test #'equal) "Function designators, by (package . code).")

(defun tool-function (code doubt)
  (check-syntax code doubt)
  (let* ((form (read-form code 0))
         ;; By name where there is one, so that a redefinition counts.
         (function (cond ((and form (symbolp form) (fboundp form)) form)
                         ((typep form '(cons (member function quote) (cons symbol null)))
                          (second form))
                         (t (first (evaluate-in-frame code nil nil))))))
    (cond ((or (functionp function)
               (and (symbolp function) (fboundp function) (not (macro-function function))))
           function)
          ((and function (symbolp function))
           (refuse-name function "~a is not a function." (brief function)))
          (t (refuse :bad-argument "The code must give a function, as (lambda (&key a b) ...) ~
                                    or #'name do. It gave ~a." (brief function))))))

(defun same-name-p (symbol text)
  (flet ((bare (name) (remove-if (lambda (character) (find character "-_")) (string name))))
    (string-equal (bare symbol) (bare text))))

(defun parameters (list)
  "(kind name keyword) of each parameter in a lambda LIST that can be given by name."
  (loop with kind = nil
        for item in list
        for variable = (if (consp item) (first item) item)
        for name = (if (consp variable) (first variable) variable)
        if (member item lambda-list-keywords)
          do (setf kind item)
        else if (member kind '(nil &optional &key))
               collect (list kind name (cond ((not (eq kind '&key)) nil)
                                             ((consp variable) name)
                                             (t (intern (string name) :keyword))))))

(defun takes-table-p (list properties)
  "Whether a function with this lambda LIST wants all its arguments in one hash table."
  (or (not (listp list))                ; it is not known
      (and (= (length list) 1)
           (not (member (first list) lambda-list-keywords))
           (not (find (first list) properties :test #'same-name-p)))))

(defun checked-parameters (function properties)
  "FUNCTION's parameters, which must fit PROPERTIES, or :TABLE if it takes them all in one."
  (let ((list (arglist function)))
    (if (takes-table-p list properties)
        :table
        (let ((parameters (parameters list)))
          (loop for (kind name) in parameters
                unless (or kind (find name properties :test #'same-name-p))
                  do (refuse :bad-argument "The function's parameter ~a is not among the schema's ~
                                            properties." (brief name)))
          (dolist (property properties parameters)
            (unless (find property parameters :key #'second :test #'same-name-p)
              (refuse :bad-argument "The function has no parameter for the schema's property ~a. ~
                                     Its lambda list is ~a." property (brief list))))))))

(defun call-arguments (function properties table)
  "The arguments for FUNCTION: TABLE's entries by its parameters' names, or else TABLE itself."
  (let ((parameters (checked-parameters function properties))) ; it may have been redefined
    (if (eq parameters :table)
        (list table)
        (loop with lacking = nil
              for (kind name keyword) in parameters
              for property = (find name properties :test #'same-name-p)
              for (value given) = (multiple-value-list (gethash property table))
              when (and given lacking)
                do (refuse :bad-argument "The function takes ~a only after the optional ~a. ~
                                          Give ~:*~a too, or make it a &key parameter."
                           property lacking)
              when (and (eq kind '&optional) (not given) (not lacking))
                do (setf lacking (or property (brief name)))
              when (or given (null kind))
                append (if keyword (list keyword value) (list value))))))

(define-operation "tool/register" (code doubt properties)
  "Check that CODE gives a function whose parameters fit the schema's PROPERTIES, and keep it."
  (let ((function (tool-function code doubt)))
    (checked-parameters function properties)
    (with-lock (*lock*)
      (setf (gethash (cons (package-name *package*) code) *tools*) function))
    (list :package (package-name *package*))))

(define-operation "tool/call" (code package needs newer properties bulk)
  "Call the function that CODE gives, on the packed arguments in BULK.
On the first call in this image, RESTORE evaluates the definitions that it NEEDS."
  (let* ((key (cons package code))
         (function (with-lock (*lock*) (gethash key *tools*))))
    (unless function
      (restore needs newer))
    (let ((*package* (require-package package)))
      (unless function
        (setf function (tool-function code nil))
        (with-lock (*lock*) (setf (gethash key *tools*) function)))
      (values-record (multiple-value-list
                      (apply function (call-arguments function properties (unpack bulk))))))))
