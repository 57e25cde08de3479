;;;; Whether the image can follow a rename, and which names go with it.

(in-package #:swank-bridge-runtime)

(defun slot-name-p (symbol)
  (let ((seen (make-hash-table :test #'eq)))
    (labels ((has-p (class)
               (and (not (shiftf (gethash class seen) t))
                    (or (find symbol (ignore-errors (mop :class-direct-slots class))
                              :key #'slot-definition-name)
                        (some #'has-p (class-direct-subclasses class))))))
      (has-p (find-class t)))))

(defun packages-with (symbol)
  (remove-if-not (lambda (package) (eq symbol (find-symbol (symbol-name symbol) package)))
                 (list-all-packages)))

(defun movable-class (symbol)
  "The class of that name, unless it is of a kind that has its name built in."
  (let ((class (find-class symbol nil)))
    (and class (not (typep class 'structure-class)) (not (subtypep class 'condition)) class)))

;;; What may be renamed

(defun require-free (name old)
  "Refuse NAME if it means anything in a package that has OLD."
  (dolist (package (packages-with old))
    (multiple-value-bind (other status) (find-symbol name package)
      (when (and status
                 (or (meanings other) (definers other) (not (eq status :internal))
                     (not (eq (symbol-package other) package))
                     (and (not (eq package (symbol-package old))) (slot-name-p other))))
        (refuse :bad-argument "The name is taken: package ~a has ~a~@[, a ~a~]. Choose another."
                (package-name package) (brief other) (first (meanings other)))))))

(defun require-as-filed (symbol)
  "Compiling the files' forms again would cost whatever has been defined in their place."
  (let ((keys (loop for (entry) in (mentioners symbol)
                    append (remove-if-not (lambda (key)
                                            (and (member (first key) '(:function :macro :method))
                                                 (eq (entry-state entry) :loaded)
                                                 (present-p key) (redefined-p key entry)))
                                          (entry-keys entry)))))
    (when keys
      (refuse :busy "The image has another version than the files of ~a, which a rename would ~
                     replace. Put it in its file, or take it back, first."
              (list-text keys #'key-label)))))

(defun derived-names (symbol to)
  "(old new) for the name of each function that DEFSTRUCT has named after SYMBOL."
  (loop with name = (symbol-name symbol)
        for entry in (entries-defining `(:structure ,symbol))
        for form = (defining-form `(:structure ,symbol) entry)
        for options = (mapcar (lambda (one) (first (uiop:ensure-list one)))
                              (rest (uiop:ensure-list (second form))))
        append (loop for (kind function) in (entry-keys entry)
                     for old = (string (name-symbol function))
                     for prefix = (find-if (lambda (one) (equal old (uiop:strcat one name)))
                                           '("MAKE-" "COPY-"))
                     when (and (eq kind :structure-function)
                               (eq form (defining-form (list kind function) entry))
                               (not (mentions-any-p (list function) (second form)))
                               (or prefix (equal old (uiop:strcat name "-P"))
                                   (not (member :conc-name options))))
                       collect (list old (if prefix
                                             (uiop:strcat prefix to)
                                             (uiop:strcat to (subseq old (length name))))))))

(defun structure-that-names (symbol)
  "The entry of a DEFSTRUCT that has put the name SYMBOL together, or NIL."
  (find-if (lambda (entry) (not (member symbol (mentioned-symbols entry))))
           (entries-defining `(:structure-function ,symbol))))

(defun require-movable (symbol)
  "Refuse if the image cannot follow a rename of SYMBOL without harm."
  (unless (some (lambda (one) (followed-path-p (tracked-path (entry-file (car one)))))
                (mentioners symbol))
    (refuse :not-found "No loaded file of the project has ~a. Load it with lisp_system load, or ~
                        give compile=false to change only the files." (brief symbol)))
  (let ((others (loop for (entry) in (and (entries-defining `(:structure ,symbol))
                                          (mentioners symbol))
                      for parts = (loop for (key . form) in (entry-definitions entry)
                                        when (and (eq (first key) :structure)
                                                  (not (eq (second key) symbol)))
                                          collect form)
                      when (tree-has-p (lambda (item)
                                         (and (consp item)
                                              (loop for (key next) on item
                                                      thereis (and (member key '(:include :type))
                                                                   (mentions-any-p (list symbol)
                                                                                   next)))))
                                       parts)
                        collect entry)))
    (when others
      (refuse :unsupported "The structures ~a are built on it, and their instances would stop ~
                            working. Give compile=false, and then restart the image."
              (list-text others #'entry-label)))))

(define-operation "renamable/plan" (home name to compile project)
  "Refuse unless the symbol NAME of the package HOME can be called TO, and with COMPILE in the image
too. List the names that go with it."
  (with-ledger (project)
    (let* ((symbol (require-symbol-in home name))
           (names (cons (list name to) (derived-names symbol to))))
      (uiop:if-let (entry (structure-that-names symbol))
        (refuse :unsupported "~a gets its name from the structure ~a. Rename that, or patch its ~
                              slot or :conc-name and the places that lisp_xref uses lists."
                (brief symbol) (placed-label entry)))
      (when compile
        (require-movable symbol)
        (loop for (old new) in names
              do (require-free new (require-symbol-in home old))
                 (require-as-filed (require-symbol-in home old))))
      (list :names (loop for (old new) in names collect (list :old old :new new))))))
