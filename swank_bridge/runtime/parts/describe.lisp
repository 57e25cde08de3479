;;;; What the image knows about a name. Each kind of question prints its answer.

(in-package #:swank-bridge-runtime)

(defparameter *most-matches* 300)

(defun roles (symbol)
  (remove nil (list (cond ((special-operator-p symbol) "special operator")
                          ((macro-function symbol) "macro")
                          ((not (fboundp symbol)) nil)
                          ((typep (fdefinition symbol) 'generic-function) "generic function")
                          (t "function"))
                    (and (boundp symbol) (if (constantp symbol) "constant" "variable"))
                    (and (find-class symbol nil) "class"))))

(defun lambda-list-text (name)
  (let ((list (ignore-errors (arglist name)))
        (*package* (or (symbol-package (name-symbol name)) *package*)))
    (cond ((null list) "()")
          ((consp list) (one-line (write-to-string list :pretty t :right-margin 1000
                                                        :length 40 :level 5))))))

(defun summary-line (symbol)
  (let ((documentation (some (lambda (kind) (ignore-errors (documentation symbol kind)))
                             '(function variable type))))
    (format t "~a~@[ ~a~]  ~{~a~^, ~}~@[: ~a~]~%"
            (brief symbol)
            (and (fboundp symbol) (lambda-list-text symbol))
            (roles symbol)
            (and documentation
                 (subseq documentation 0 (min 100 (or (position #\Newline documentation)
                                                      (length documentation))))))))

(defun list-symbols (symbols printer)
  "Print SYMBOLS: those in reach first, then the libraries', then the Lisp's own."
  (flet ((rank (symbol)
           (cond ((system-p symbol) (if (accessible-p symbol) 2 4))
                 ((accessible-p symbol) 0)
                 ((external-p symbol) 1)
                 (t 3))))
    (let ((sorted (stable-sort (sort symbols #'string<) #'< :key #'rank)))
      (loop for symbol in sorted repeat *most-matches* do (funcall printer symbol))
      (when (> (length sorted) *most-matches*)
        (format t "... and ~:d more. Give more of the name, or a package prefix.~%"
                (- (length sorted) *most-matches*))))))

(defun matching-symbols (text test)
  "The defined symbols for which (TEST name-in-TEXT their-name). A prefix names their package."
  (let ((name (split-symbol text))
        (package (and (find #\: text) (nth-value 1 (split-symbol text))))
        (found (make-hash-table)))
    (flet ((consider (symbol)
             (when (and (funcall test name (symbol-name symbol)) (defined-p symbol))
               (setf (gethash symbol found) t))))
      (cond ((null package) (do-all-symbols (symbol)
                              (when (suggestible-p symbol) (consider symbol))))
            ((search "::" text) (do-symbols (symbol package) (consider symbol)))
            (t (do-external-symbols (symbol package) (consider symbol)))))
    (or (loop for symbol being the hash-keys of found when (symbol-package symbol) collect symbol)
        (refuse-name name "No defined name matches ~a." text))))

(defun completes-p (typed name)
  "True if each hyphenated word of TYPED starts the same word of NAME, as m-v-b does."
  (loop with at = 0
        for character across typed
        do (when (char= character #\-)
             (setf at (position #\- name :start at)))
        always (and at (< at (length name)) (char-equal character (char name at)))
        do (incf at)))

(defun describe-offline (object)
  "CLISP would fetch the indexes of its manuals from the web."
  (let (#+clisp (custom:*clhs-root-default* nil)
        #+clisp (custom:*impnotes-root-default* nil))
    (describe object)))

(defun describe-name (text)
  (let ((name (require-name text)))
    (when (and (symbolp name) (not (defined-p name)) (null (first-answer name #'find-definitions)))
      (refuse-name name "~a is not defined." (brief name)))
    (let ((*print-circle* t) (*print-length* 30) (*print-level* 5))
      (describe-offline (if (consp name) (fdefinition (require-function name)) name)))))

(defun describe-package (text)
  (let ((package (require-package text)))
    (format t "Package ~a~@[, also called ~{~a~^, ~}~]~%~@[~a~%~]~
               ~@[Uses: ~{~a~^, ~}~%~]~@[Used by: ~{~a~^, ~}~%~]"
            (package-name package) (package-nicknames package) (documentation package t)
            (mapcar #'package-name (package-use-list package))
            (mapcar #'package-name (remove-if #'our-package-p (package-used-by-list package))))
    (let ((exports (loop for symbol being the external-symbols of package collect symbol))
          (*package* package))
      (format t "~:d export~:p~:*~[~:;:~]~%" (length exports))
      (list-symbols (remove nil exports :key #'symbol-package) #'summary-line))))

(defun describe-class (text)
  (let ((class (require-class (require-name text))))
    (unless (class-finalized-p class)
      (ignore-errors (finalize-inheritance class)))
    (flet ((names (classes) (mapcar (lambda (class) (brief (class-name class))) classes)))
      (format t "~a ~a~%~@[~a~%~]Superclasses: ~{~a~^, ~}~%~@[Subclasses: ~{~a~^, ~}~%~]"
              (brief (class-name (class-of class))) (brief (class-name class))
              (ignore-errors (documentation class t))
              (names (if (class-finalized-p class)
                         (rest (class-precedence-list class))
                         (class-direct-superclasses class)))
              (names (class-direct-subclasses class))))
    (dolist (slot (and (class-finalized-p class) (class-slots class)))
      (format t "Slot ~a~{ :initarg ~s~}~@[ :initform ~a~]~@[ :type ~a~]~@[ :allocation ~s~]~%"
              (brief (slot-definition-name slot))
              (slot-definition-initargs slot)
              (and (slot-definition-initfunction slot) (brief (slot-definition-initform slot)))
              (and (not (eq t (slot-definition-type slot))) (brief (slot-definition-type slot)))
              (find :class (list (slot-definition-allocation slot)))))))

(defun describe-methods (text)
  (let* ((name (require-name text))
         (methods (cond ((generic-named name)
                         (generic-function-methods (fdefinition name)))
                        ((and (symbolp name) (find-class name nil))
                         (remove nil (specializer-direct-methods (find-class name))
                                 :key #'method-generic-function))
                        (t (refuse-name name "~a is neither a generic function nor a class."
                                        (brief name))))))
    (format t "~d method~:p~%" (length methods))
    (loop for method in methods
          for place in (source-places methods)
          do (format t "~a  ~a~%" (brief (method-label method) 200) (place-label place)))))

(defun foreign-name-report (name)
  "NAME's address or NIL, and the loaded libraries. A third value says that we can tell."
  (declare (ignorable name))
  #+sbcl (values (sb-sys:find-dynamic-foreign-symbol-address name)
                 (mapcar #'sb-alien::shared-object-namestring sb-alien::*shared-objects*)
                 t))

(defun describe-foreign (name)
  (multiple-value-bind (address libraries known) (foreign-name-report name)
    (unless known
      (refuse :unsupported "This Lisp cannot look up foreign names."))
    (format t "~a ~:[does not resolve~;resolves, to #x~:*~x~].~%~
               Loaded libraries: ~:[none beyond the Lisp's own~;~:*~{~a~^, ~}~]~%"
            name address libraries)))

(define-operation "describe/name" (symbol kind)
  "Answer the question of KIND about the name SYMBOL, as text."
  (text-record
   (lambda ()
     (ecase kind
       (:describe (describe-name symbol))
       (:apropos (list-symbols (matching-symbols symbol (lambda (typed name)
                                                          (search typed name :test #'char-equal)))
                               #'summary-line))
       (:complete (list-symbols (matching-symbols symbol #'completes-p)
                                (lambda (symbol) (write-line (brief symbol)))))
       (:package (describe-package symbol))
       (:class (describe-class symbol))
       (:methods (describe-methods symbol))
       (:disassemble (disassemble (require-function (require-callable-name symbol))))
       (:foreign (describe-foreign symbol))))))

(define-operation "describe/macroexpand" (code doubt depth)
  "Print the expansion of the form in CODE. DEPTH is :ONCE, :FULL or :ALL."
  (check-syntax code doubt)
  (let* ((form (read-only-form code))
         (expansion (ecase depth
                      (:once (macroexpand-1 form))
                      (:full (macroexpand form))
                      (:all (macroexpand-all form)))))
    (text-record (lambda ()
                   (let ((*print-pretty* t))
                     (write-safely expansion *standard-output*))
                   (when (and (eq expansion form) (not (eq depth :all)))
                     (format t "~%; not a macro form, so it is unchanged"))))))
