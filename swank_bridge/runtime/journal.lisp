;;;; Telling the bridge of each change, for its journal: how to make it again, and what it replaced.

(in-package #:swank-bridge-runtime)

(defun note-definition (name code package &optional how form)
  "Have the journal record CODE under NAME. It is a part of the open change, if there is one."
  (let ((definition (make-definition :name name :code code :package package :how how :form form)))
    (if *change*
        (push definition (change-definitions *change*))
        (announce-definition definition))))

(defun announce-definition (definition &rest more)
  (apply #'tell *job* :defined :label (definition-name definition)
                               :code (definition-code definition)
                               :package (or (package-name (definition-package definition)) "")
                               :how (definition-how definition) more))

;;; What was replaced

(defun join-labels (labels)
  (and labels (format nil "~{~a~^, ~}" (at-most 20 labels))))

(defun cell-label (key)
  (destructuring-bind (sort &optional name qualifiers specializers) key
    (string-downcase
     (case sort
       (:method (format nil "~a~{ ~a~} (~{~a~^ ~})" (brief (generic-function-name name))
                        (mapcar #'brief qualifiers)
                        (mapcar #'brief (mapcar #'specializer-name specializers))))
       (:generic (brief (generic-function-name name)))
       (:trace (format nil "the trace of ~a" (brief name)))
       ((:fact :function-type :special) (format nil "what the compiler knows of ~a" (brief name)))
       (:policy "the compiler's policy")
       (:syntax (format nil "the syntax of ~a" name))
       (:readtable-case "the readtable's case")
       (:package (format nil "package ~a" name))
       (:symbol (format nil "the name ~a in ~a" name (package-name qualifiers)))
       (t (brief name))))))

(defun principal-cells (cells)
  "CELLS without those that only came with others, as a variable's being special does."
  (flet ((without (&rest sorts)
           (remove-if (lambda (saved) (member (first (saved-key saved)) sorts)) cells)))
    (or (and (find :class cells :key (lambda (saved) (first (saved-key saved))))
             (without :fact :function-type :special :generic :function :compiler-macro))
        (without :fact :function-type :special :generic)
        cells)))

(defun filed-origin-p (origin)
  (and (first origin) (not (second origin)) (not (equal (first origin) "<code>"))))

(defun owner-text (saved)
  "Whose the thing was that SAVED has."
  (let ((earlier (find-if (lambda (change) (find-saved (saved-key saved) change)) *changes*))
        (origin (saved-origin saved)))
    (cond ((and earlier (same-state-p (saved-after (find-saved (saved-key saved) earlier))
                                      (saved-before saved)))
           (if (eq (change-session earlier) (session)) "yours" "from another session of an agent"))
          ((filed-origin-p origin) (format nil "from ~a" (file-namestring (first origin))))
          ((second origin) "the person's, from Emacs")
          ((null origin) "whose is not known")
          ((people) "the person's, in no file")
          (t "from no file"))))

(defun literal-text (value)
  "Code for VALUE, if it is small, and made of numbers, characters, strings, symbols and lists."
  ;; Floats of the default format print with no marker, and might be read back as another type.
  (let ((count 0) (package *package*) (unmarked #+sbcl 'rational #-sbcl 'long-float))
    (labels ((literal-p (item)
               (and (< (incf count) 500)
                    (typecase item
                      (cons (and (literal-p (car item)) (literal-p (cdr item))))
                      (symbol (symbol-package item))
                      (simple-string (< (incf count (floor (length item) 10)) 500))
                      #-sbcl ((or long-float (complex long-float)) (setf unmarked 'single-float))
                      (t (typep item '(or number character pathname)))))))
      (and (literal-p value)
           (with-standard-io-syntax
             (let ((*package* package) (*print-readably* nil)
                   (*read-default-float-format* unmarked))
               (ignore-errors (format nil "'~s" value))))))))

(defun value-text (value)
  (brief (if (literal-text value) value (class-name (class-of value))) 40))

(defun replaced-text (change)
  (join-labels
   (loop for saved in (principal-cells (change-cells change))
         for (old) = (saved-before saved)
         for sort = (first (saved-key saved))
         when (saved-before saved)
           collect (format nil "~a~@[ (~a)~]" (cell-label (saved-key saved))
                           (case sort
                             (:variable (format nil "was ~a; ~a"
                                                (value-text old)
                                                (owner-text saved)))
                             ((:function :method :class) (owner-text saved))))
         into texts
         finally (return (at-most 5 texts)))))

;;; Values

(defun note-value (label operator name package)
  "Journal the value that the variable NAME has, or that it cannot be had again."
  (let* ((state (global-value name))
         (literal (and state (literal-text (first state))))
         (name (string-left-trim "'" (literal-text name))))
    (cond ((null state) (note-definition label (format nil "(cl:makunbound '~a)" name) package))
          (literal
           (note-definition label (format nil "(cl:~(~a~) ~a ~a)" operator name literal) package))
          (t (note-definition label "" package :lost)))))

(defun note-assignments (change package)
  "Journal each variable that CHANGE has set and no definition names. The form is not run again,
since it may do much else."
  (dolist (saved (change-cells change))
    (destructuring-bind (sort &optional name &rest more) (saved-key saved)
      (declare (ignore more))
      (when (and (eq sort :variable) (symbol-package name)
                 (notany (lambda (definition) (search (brief name 80) (definition-name definition)))
                         (change-definitions change)))
        (note-value (format nil "SETF ~a" (brief name 80)) 'setf name package)))))

(defun foreign-definition-p (definition)
  "True if a library's macro made DEFINITION, and so may have kept it in a table of its own."
  (let ((form (definition-form definition)))
    (and (consp form) (symbolp (first form)) (macro-function (first form))
         (not (system-p (first form))))))

(defun announce-change (change &optional package)
  (let* ((last (first (change-definitions change)))
         (package (or package (if last (definition-package last) *package*)))
         (*package* (live-package package))
         (*change* change))
    (unless (eq (change-source change) :file)
      (note-assignments change *package*))
    (setf (change-definitions change) (reverse (change-definitions change))
          (change-session change) (session))
    (when (and (change-cells change) (null (change-definitions change)))
      (note-definition (string-upcase (changed-label change)) "" *package*
                       (if (eq (change-source change) :file) :filed :lost)))
    (let ((replaced (setf (change-replaced change) (replaced-text change))))
      (when (or (change-cells change) (some #'foreign-definition-p (change-definitions change)))
        (keep-change change))
      (dolist (definition (change-definitions change))
        (announce-definition definition :undo (change-id change)
                                        :replaced (shiftf replaced nil))))))

(defun changed-label (change)
  (let ((cells (principal-cells (change-cells change))))
    (format nil "~:[CHANGE~;REMOVE~] ~a" (notany #'saved-after cells)
            (join-labels (mapcar (lambda (saved) (cell-label (saved-key saved))) cells)))))

(defmacro with-change ((source) &body body)
  "Run BODY, which compiles what the agent gave, as one change. SOURCE is :CODE or :FILE."
  `(call-recording-change (lambda () (setf (change-source *change*) ,source) ,@body)
                          #'announce-change :in-files t))
