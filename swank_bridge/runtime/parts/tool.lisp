;;;; Functions that the agent has registered as tools.

(require-part "data")

(defun restore (needs)
  "Evaluate those of NEEDS, each (name package code), that this image lacks.
Those with no name load libraries and make packages. They are needed only if something else is."
  (flet ((lacking-p (need)
           (destructuring-bind (name package code) need
             (declare (ignore code))
             (let ((*package* (or (find-package package) (return-from lacking-p t))))
               (and name (not (ignore-errors
                               (let ((symbol (let ((*read-eval* nil)) (read-from-string name))))
                                 (if (symbolp symbol) (defined-p symbol) (fboundp symbol))))))))))
    (dolist (need (remove-if-not (lambda (need) (or (null (first need)) (lacking-p need))) needs))
      (let ((*package* (require-package (second need))))
        (evaluate-in-frame (third need) nil nil)))))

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
           (refuse-name (symbol-name function) "~a is not a function." (brief function)))
          (t (refuse :bad-argument "The code must give a function, as (lambda (&key a b) ...) ~
                                    or #'name do. It gave ~a." (brief function))))))

(defun same-name-p (symbol text)
  (flet ((bare (name) (remove-if (lambda (character) (find character "-_")) (string name))))
    (string-equal (bare symbol) (bare text))))

(defun call-arguments (function properties table)
  "The arguments for FUNCTION: TABLE's entries by its parameters' names, or else TABLE itself."
  (let* ((list (arglist function))
         (list (if (listp list) list '(arguments)))
         (required (ldiff list (member-if (lambda (item) (member item lambda-list-keywords)) list)))
         (arguments '())
         (mode nil))
    (flet ((property (symbol) (find symbol properties :test #'same-name-p)))
      (if (and (= (length list) (length required) 1) (not (property (first list))))
          (list table)
          (dolist (parameter list (nreverse arguments))
            (if (member parameter lambda-list-keywords)
                (setf mode parameter)
                (let* ((variable (if (consp parameter) (first parameter) parameter))
                       (name (if (consp variable) (first variable) variable)))
                  (multiple-value-bind (value given) (gethash (property name) table)
                    (case mode
                      ((nil) (unless (property name)
                               (refuse :bad-argument "The function's parameter ~a is not among ~
                                                      the schema's properties." (brief name)))
                       (push value arguments))
                      (&optional (if given (push value arguments) (setf mode :skipping)))
                      (&key (when given
                              (push (if (consp variable) name (intern (string name) :keyword))
                                    arguments)
                              (push value arguments))))))))))))

(define-operation "tool/register" (code doubt properties)
  (let ((function (tool-function code doubt)))
    (call-arguments function properties (make-hash-table))
    (with-lock (*lock*)
      (setf (gethash (cons (package-name *package*) code) *tools*) function))
    (list :package (package-name *package*))))

(define-operation "tool/call" (code package needs properties bulk)
  (let* ((key (cons package code))
         (function (with-lock (*lock*) (gethash key *tools*))))
    (unless function
      (restore needs))
    (let ((*package* (require-package package)))
      (unless function
        (setf function (tool-function code nil))
        (with-lock (*lock*) (setf (gethash key *tools*) function)))
      (values-record (multiple-value-list
                      (apply function (call-arguments function properties (unpack bulk))))))))
