;;;; Finding the dependencies of a system that nothing in it uses.
;;;;
;;;; A dependency counts as used if the system's files have a symbol of one of its packages. One
;;;; that only adds methods, features or the like cannot be told from one that does nothing.

(in-package #:swank-bridge-runtime)

(defun system-texts (system)
  (loop for file in (source-files system)
        collect (or (read-source (asdf:component-pathname file) file) "")))

(defun packages-made-in (text)
  "The image's packages whose names follow DEFPACKAGE or DEFINE-PACKAGE in TEXT."
  (loop for operator in '("defpackage" "define-package")
        append (loop for at = (search operator text :test #'char-equal)
                       then (search operator text :test #'char-equal :start2 (1+ at))
                     while at
                     for start = (form-start text (+ at (length operator)))
                     for end = (position-if (lambda (char)
                                              (or (char<= char #\Space) (find char "()")))
                                            text :start start)
                     when (package-named (subseq text start end)) collect it)))

(defun system-packages (name)
  (let ((system (registered-system name)))
    (remove-duplicates (append (and system (mapcan #'packages-made-in (system-texts system)))
                               (uiop:if-let (package (package-named name)) (list package))))))

(defun system-entries (systems)
  (loop for file in *tracked*
        for component = (tracked-component file)
        when (and component (member (asdf:component-system component) systems))
          append (tracked-entries file)))

(defun system-usage (systems)
  "The symbols in the files of SYSTEMS, the texts of the files, and their forms but for packages."
  (let ((entries (system-entries systems)))
    (list (let ((seen (make-hash-table :test #'eq)))
            (dolist (entry entries)
              (dolist (symbol (mentioned-symbols entry)) (setf (gethash symbol seen) t)))
            (loop for symbol being the hash-keys of seen collect symbol))
          (mapcan #'system-texts systems)
          (loop for entry in entries
                unless (defines-p entry :package) collect (entry-form entry)))))

(defun names-of (package) (cons (package-name package) (package-nicknames package)))

(defun names-package-p (package form)
  (map-tree (lambda (item)
              (when (and (or (typep item '(or string keyword))
                             (and (symbolp item) (null (symbol-package item))))
                         (member item (names-of package) :test #'string=))
                (return-from names-package-p t)))
            form)
  nil)

(defun uses-package-p (package usage)
  "A prefix counts in code for other Lisps too, and so does the name, as in SYMBOL-CALL."
  (destructuring-bind (symbols texts forms) usage
    (or (some (lambda (symbol)
                (or (eq (symbol-package symbol) package) (eq (status-in package symbol) :external)))
              symbols)
        (loop for name in (names-of package)
                thereis (some (lambda (text) (has-prefix-p name text)) texts))
        (some (lambda (form) (names-package-p package form)) forms))))

(defun has-prefix-p (name text)
  (loop with prefix = (uiop:strcat name ":")
        for at = (search prefix text :test #'char-equal)
          then (search prefix text :test #'char-equal :start2 (1+ at))
        while at
          thereis (and (plusp at) (find (char text (1- at)) "('`,@ "))))

(defun needed-names (name)
  "The names of all the loaded systems that the system NAME needs."
  (uiop:if-let (system (registered-system name))
    (mapcar #'first (rest (dependency-graph system #'registered-system)))))

(defun unused-record (name system usage)
  "What there is to say about SYSTEM's dependency NAME, or NIL if it is used."
  (flet ((used-p (name &optional (usage usage))
           (some (lambda (package) (uses-package-p package usage)) (system-packages name))))
    (unless (used-p name)
      (let* ((packages (system-packages name))
             (own (asdf:component-name system))
             (others (loop for other in (remove name (dependencies system) :test #'string=)
                           append (cons other (needed-names other)))))
        (list :name name
              :has-package (and packages t)
              :named-by (loop for entry in (system-entries (system-parts system))
                              when (and (defines-p entry :package)
                                        (some (lambda (package)
                                                (names-package-p package (entry-form entry)))
                                              packages))
                                collect (entry-place entry))
              :brings (remove-if-not #'used-p (set-difference (needed-names name) others
                                                              :test #'string=))
              :used-by (loop for other in (followed-systems)
                             for needs = (dependencies other)
                             when (and (member own needs :test #'string=)
                                       (not (member name needs :test #'string=))
                                       (used-p name (system-usage (list other))))
                               collect (asdf:component-name other)))))))

(define-operation "unused/dependencies" (system project)
  "Load SYSTEM, and list those of its dependencies whose packages its files do not use."
  (let ((name (asdf:component-name (require-system system project))))
    (load-system (registered-system name) project)
    (with-ledger (project)
      (let ((system (registered-system name)))
        (multiple-value-bind (parts needs) (system-parts system)
          (let ((usage (system-usage parts))
                (needs (set-difference needs (cons "asdf" (mapcar #'dependency-name
                                                                  (asdf:system-defsystem-depends-on
                                                                   system)))
                                       :test #'equal)))
            (list :name name :count (length needs)
                  :unused (loop for needed in (sort (copy-list needs) #'string<)
                                when (unused-record needed system usage) collect it))))))))
