;;;; Noticing that Gendl's types, or the code that their formulas use, have changed.
;;;;
;;;; Nothing hooks into Gendl. Around each call, its types and the code that their formulas use are
;;;; compared with what they were. So it is all the same whether an edit, a sync, an evaluation, an
;;;; undo or a person has changed them.

(in-package #:swank-bridge-runtime)

(defstruct seen-type name slots methods mixins
  declarations)                         ; (name category source) for each message

(defvar *seen-types* (make-hash-table :test #'eq) "By class, how it was at the last look.")
(defvar *seen-meanings* (make-hash-table :test #'eq) "By symbol, for what the formulas use.")
(defvar *formula-uses* (make-hash-table :test #'eq) "By symbol, the symbols that it uses.")
(defvar *revision* nil "What has changed, and the models have not followed yet.")
(defvar *stale-news* :unknown "What has been said of that.")

(defparameter *message-packages* '(:gdl-slots :gdl-inputs :gdl-acc :gdl-rule :gdl-trickle-downs))

(setf *unwatched-packages* (mapcar #'find-package *message-packages*))

(defun users-package-p (package)
  "False of the Lisp's own packages, Gendl's and the bridge's."
  (let ((name (and package (package-name package))))
    (and name (not (system-package-p package)) (not (member package *unwatched-packages*))
         (not (member name (list* :keyword :glisp :com.genworks.lisp
                                  (symbol-value (gendl :*packages-to-lock*)))
                      :test #'string=))
         (notany (lambda (prefix) (prefix-p prefix name)) '("SWANK" "SLYNK" "ASDF" "UIOP")))))

(defun users-symbol-p (symbol) (users-package-p (symbol-package symbol)))

;;; Noticing changes

(defun gendl-classes ()
  (let ((seen (make-hash-table :test #'eq)))
    (labels ((visit (class)
               (unless (shiftf (gethash class seen) t)
                 (mapc #'visit (class-direct-subclasses class)))))
      (visit (find-class (gendl :gdl-basis)))
      (visit (find-class (gendl :vanilla-mixin*))))
    (loop for class being the hash-keys of seen collect class)))

(defun current-name (class)
  "The name of CLASS, or NIL if that no longer leads to it."
  (let ((name (class-name class)))
    (and name (eq class (find-class name nil)) name)))

(defun see-type (class)
  (make-seen-type :name (current-name class) :slots (mop :class-direct-slots class)
                  :methods (mop :specializer-direct-methods class)
                  :mixins (class-direct-superclasses class)
                  :declarations (loop for message in (declared-messages class)
                                      collect (list (message-name message)
                                                    (message-category message)
                                                    (message-note :message-source message)))))

(defun looks-the-same-p (class seen)
  (and seen (eq (seen-type-name seen) (current-name class))
       (eq (first (seen-type-slots seen)) (first (mop :class-direct-slots class)))
       (equal (seen-type-methods seen) (mop :specializer-direct-methods class))))

(defun method-message (method &rest packages)
  "The name of the message that METHOD is for, if its generic function is in one of PACKAGES."
  (let* ((generic (mop :method-generic-function method))
         (name (and generic (generic-function-name generic))))
    (and name (symbolp name) (member (symbol-package name) (mapcar #'find-package packages))
         (symbol-name name))))

(defun remove-own-methods (class test)
  (dolist (method (copy-list (mop :specializer-direct-methods class)))
    (when (and (eq class (first (method-specializers method))) (funcall test method))
      (remove-method (mop :method-generic-function method) method))))

(defun retire-type (class)
  "CLASS has lost its name. Its models keep their given values, and must answer nothing."
  (remove-own-methods class (lambda (method) (method-message method :gdl-slots :gdl-inputs)))
  (loop for (nil . categories) in *message-groups*
        do (dolist (category categories)
             (funcall (fdefinition `(setf ,(gendl category))) '() class))))

(defun remove-lost-messages (class names)
  "Gendl itself leaves the :METHODS that a type has lost, and the inputs of a lost child."
  (remove-own-methods class (lambda (method)
                              (member (method-message method :gdl-slots) names :test #'equal)))
  (loop with inputs = (gendl :child-inputs)
        for child in (mapcar (lambda (name) (gendl name :gdl-acc)) names)
        do (remove-own-methods class
                               (lambda (method)
                                 (and (method-message method :gdl-inputs)
                                      (let ((part (second (method-specializers method))))
                                        (and (typep part 'eql-specializer)
                                             (eq (eql-specializer-object part) child))))))
           (funcall (fdefinition `(setf ,inputs))
                    (let ((plist (copy-list (funcall inputs class)))) (remf plist child) plist)
                    class)))

(defun revise (symbol &key rewritten removed remixed)
  (let ((revision (or *revision* (setf *revision* (make-revision)))))
    (setf *stale-news* :unknown
          (revision-rewritten revision) (append rewritten (revision-rewritten revision))
          (revision-removed revision) (append removed (revision-removed revision))
          (revision-remixed revision) (or remixed (revision-remixed revision)))
    (pushnew symbol (revision-symbols revision))))

(defun compare-types (class old new)
  "Return true if CLASS, which was as OLD and is as NEW, may answer otherwise than it did."
  (let* ((before (seen-type-declarations old))
         (after (seen-type-declarations new))
         (redefined (not (eq (first (seen-type-slots old)) (first (seen-type-slots new)))))
         (by-hand (and (not redefined)
                       (loop for method in (set-difference (seen-type-methods new)
                                                           (seen-type-methods old))
                             when (method-message method :gdl-slots :gdl-inputs) collect it)))
         (removed (mapcar #'first (set-difference before after :key #'first :test #'string=))))
    ;; Each new message gives GDL-BASIS a method, which only says that it is not handled.
    (when (and (seen-type-name old) (not (eq (seen-type-name old) (gendl :gdl-basis)))
               (or redefined by-hand (not (eq (seen-type-name old) (seen-type-name new)))
                   (notevery (lambda (method) (mop :method-generic-function method))
                             (seen-type-methods old))))
      (remove-lost-messages class removed)
      (revise (or (seen-type-name new) (seen-type-name old))
              :rewritten (append by-hand
                                 (mapcar #'first (set-exclusive-or before after :test #'equal)))
              :removed removed
              :remixed (not (equal (seen-type-mixins old) (seen-type-mixins new)))))))

(defun watch-what-formulas-use ()
  (clrhash *formula-uses*)
  (clrhash *seen-meanings*)
  (labels ((visit (symbol)
             (unless (or (gethash symbol *seen-meanings*)
                         (> (hash-table-count *seen-meanings*) 20000))
               (setf (gethash symbol *seen-meanings*) (meaning-now symbol))
               (let ((seen (gethash (find-class symbol nil) *seen-types*)))
                 (mapc #'visit
                       (setf (gethash symbol *formula-uses*)
                             (append (symbols-in-function symbol #'users-symbol-p)
                                     (and seen (mapcar #'class-name (seen-type-mixins seen)))
                                     (loop for (nil nil source)
                                             in (and seen (seen-type-declarations seen))
                                           append (symbols-in-source source
                                                                     #'users-symbol-p)))))))))
    (loop for seen being the hash-values of *seen-types*
          when (and (seen-type-name seen) (users-symbol-p (seen-type-name seen)))
            do (visit (seen-type-name seen)))))

(defun look-at-types ()
  "Add to *REVISION* what has changed since the last look. Return true if anything has."
  (let ((known (hash-table-count *seen-types*)) (differs nil) (changed nil))
    (dolist (class (gendl-classes))
      (let ((old (gethash class *seen-types*)))
        (unless (looks-the-same-p class old)
          (when (if old
                    (compare-types class old (see-type class))
                    (and (plusp known) (current-name class) (former-classes class)
                         (revise (class-name class) :remixed t)))
            (setf changed t))
          (setf (gethash class *seen-types*) (see-type class)
                differs t))))
    (loop for symbol being the hash-keys of *seen-meanings* using (hash-value old)
          when (meaning-changed-p symbol old)
            do (setf differs t)
               (when (or (meaning-code old) (meaning-value old))
                 (setf changed (revise symbol))))
    (when differs
      (watch-what-formulas-use))
    changed))

;;; Types that have gone, and come back

(defun former-classes (class)
  (loop for other being the hash-keys of *seen-types*
        when (and (not (eq other class)) (eq (class-name other) (class-name class))) collect other))

(defun settle-former-types (objects)
  "Where a type has gone, retire it. Where it is back, as another class, move its OBJECTS to that."
  (dolist (class (remove-if #'current-name (gendl-classes)))
    (let ((heir (and (class-name class) (find-class (class-name class) nil))))
      (retire-type class)
      (when (gendl-type-p heir)
        (dolist (subtype (copy-list (class-direct-subclasses class)))
          (reinitialize-instance subtype :direct-superclasses
                                 (substitute heir class (class-direct-superclasses subtype))))
        (dolist (object objects)
          (when (eq (class-of object) class)
            (change-class object heir)))))))
