;;;; What a change reaches: the code that was compiled against it, and the values computed with it.
;;;;
;;;; A symbol changes in one of two ways. With :CODE, whatever was compiled with it is stale, as for
;;;; a macro. With :RESULT, only calling it gives something else, which matters if a macro calls it,
;;;; or if a variable got its value so. What only quotes a changed macro is a :TEMPLATE: its result
;;;; is the same, and matters only to what makes code of it.
;;;;
;;;; This goes by the symbols that forms mention, so it may take too much. It misses a name that a
;;;; macro puts together, and a function called through data.

(in-package #:swank-bridge-runtime)

(defun origin-file (name)
  "The followed file that a definition's origin calls NAME, or NIL."
  (and name
       (multiple-value-bind (file known) (gethash name *tracked-by-name*)
         (if known
             file
             (let ((true (ignore-errors (probe-file name))))
               (setf (gethash name *tracked-by-name*)
                     (and true (gethash (uiop:native-namestring true) *tracked-by-name*))))))))

(defun alias-p (symbol)
  "True if SYMBOL's function was defined under another name."
  (and (not (macro-function symbol)) (not (equal symbol (function-name (fdefinition symbol))))))

(defun redefined-p (key entry)
  "True if the image's KEY is not ENTRY's, because somebody has defined it in another way."
  (destructuring-bind (&whole origin &optional name emacs-text &rest more)
      (ask-kind #'kind-origin key)
    (declare (ignore more))
    (multiple-value-bind (form evaluated) (gethash key *overrides*)
      (flet ((differs-p (form) (not (similar-p form (defining-form key entry)))))
        (cond ((and (package-key-p key) (cddr key)) nil) ; an export or the like has no versions
              (emacs-text (let ((*package* (entry-package entry)) (*read-eval* nil))
                            (differs-p (ignore-errors (read-from-string emacs-text)))))
              ((origin-file name)
               (or (and (tracked-component (entry-file entry))
                        (not (tracked-component (origin-file name))))
                   (and (typep (entry-form entry) '(cons (eql defun) (cons symbol)))
                        (not (entry-unverifiable entry)) (alias-p (second key)))))
              (evaluated (differs-p form))
              (t (and origin (not (entry-unverifiable entry)))))))))

(defun overridden-p (entry) (some (lambda (key) (redefined-p key entry)) (entry-keys entry)))

(defun inline-p (key)
  (and (eq (first key) :function) (entries-defining `(:proclamation ,(second key) inline))))

(defun old-form (key)
  "The form of KEY that the image has, if that has left the files or another is to replace it."
  (let ((old (first (leftovers-of key))))
    (defining-form key (if old
                           (leftover-entry old)
                           (or (find :loaded (entries-defining key) :key #'entry-state :from-end t)
                               (return-from old-form nil))))))

(defun reshaped-p (old new)
  (not (equal (ignore-errors (lambda-list-shape (third old)))
              (ignore-errors (lambda-list-shape (third new))))))

(defun change-of (key &optional form)
  "How the users of KEY are affected when it is compiled, as FORM if that is new."
  (let ((old (and form (old-form key))))
    (if (or (kind-inlined (key-kind key))
            (inline-p key)
            (case (and form (first key))
              ;; Compiling the callers again is how the wrong calls are found.
              (:function (and old (reshaped-p old form)))
              (:generic (or (not old) (reshaped-p old form)))
              (:object-type (not (equal (ignore-errors (object-inputs old))
                                        (ignore-errors (object-inputs form)))))
              (:variable (not old))))
        :code
        :result)))

(defun compiled-in-p (entry)
  "True if the code that uses ENTRY has a copy of it."
  (find :code (entry-keys entry) :key #'change-of))

(defun may-alter-p (entry key)
  "True if KEY is a variable, and ENTRY a form that may have put something into it."
  (let ((place (second (assignment-key entry))))
    (and (eq (first key) :variable) (effect-p entry)
         (or (listp place) (eq place (second key))))))

(defun mark-outdated (entry cause)
  "ENTRY cannot be run again, though a fresh build would run it with something changed. CAUSE is
(key . form), the version that it was run with. The form is :LOST if no edit can bring that back,
and :UNUSED if there was none, so that ENTRY cannot have needed it."
  (when (and cause (eq (entry-state entry) :loaded) (not (eq (caar cause) :proclamation))
             (not (assoc (car cause) (entry-outdated-by entry) :test #'equal)))
    ;; What it did to a variable's value goes with the value.
    (push (if (and (listp (cdr cause)) (may-alter-p entry (car cause)))
              (cons (car cause) :lost)
              cause)
          (entry-outdated-by entry))
    (pushnew entry *doubtful*)))

(defun expander-p (entry) (defines-p entry :macro :compiler-macro :setf-expander :type))

(defun runs-as-it-loads-p (entry symbol)
  "True if loading ENTRY evaluates its mention of SYMBOL, which is then no part of a definition."
  (let ((form (entry-form entry)) (*package* (entry-package entry)))
    (or (effect-p entry)
        (member (first (first (entry-keys entry))) '(:variable :constant))
        (and (let-p entry)
             (assoc symbol (form-mentions (remove-if #'form-definitions form)))))))

(defun type-key-p (key) (member (first key) '(:type :class :structure :object-type)))

(defun holds-model-p (entry symbol)
  "True if SYMBOL is a Gendl type and ENTRY a variable with a live model, which follows by itself."
  (destructuring-bind (&optional kind name &rest more) (first (entry-keys entry))
    (declare (ignore more))
    (and (eq kind :variable) (boundp name) (gethash `(:object-type ,symbol) *entries-by-key*)
         (string= (class-name (class-of (class-of (symbol-value name)))) :gdl-class))))

(defun makes-code-of-data-p (entry)
  (mentions-any-p '(eval compile coerce macroexpand macroexpand-1 macrolet symbol-macrolet
                    read-time-value)
                  (list (entry-form entry) (entry-scene entry))))

(defun remove-methods-on (symbol entry)
  "Remove ENTRY's methods on (EQL SYMBOL), which cannot be found once that has another value."
  (dolist (key (entry-keys entry))
    (when (and (eq (first key) :method) (member `(eql ,symbol) (fourth key) :test #'equal))
      (remove-definition key))))

(defun inherits-condition-p (entry symbol)
  "A condition keeps a copy of its parents' slots, where a class follows them."
  (and (typep (entry-form entry) '(cons (eql define-condition)))
       (member symbol (uiop:ensure-list (third (entry-form entry))))))

(defun may-have-filled-p (entry symbol key)
  "True if KEY is a variable that holds a table or the like, and SYMBOL, which leads to it, is the
macro that made ENTRY. Such a macro may put what it defines there."
  (and (eq (first key) :variable) (defines-p entry :other) (eq symbol (first (entry-form entry)))
       (typep (first (global-value (second key)))
              '(or cons hash-table (and array (not string)) standard-object structure-object))))

(defun affect (entry use symbol change cause)
  "Mark ENTRY, which has USE for a SYMBOL with CHANGE. Return how its own names change, or NIL."
  (let ((stale (or (eq change :code) (eq use :compiling) (inherits-condition-p entry symbol)))
        (expands (some (lambda (key) (kind-expands (key-kind key))) (entry-keys entry))))
    (cond ((or (entry-role entry) (defines-names-p entry)) nil)
          ((and (not stale) (eq use :quoted)) (and (expander-p entry) :result))
          ((and (if (eq use :quoted) (macro-function symbol) (eq change :template))
                (not expands) (not (eq use :compiling)) (not (makes-code-of-data-p entry)))
           :template)
          ((not (recompilable-p entry))
           (when (and (if stale
                          (not (eq use :quoted))
                          (and (eq use :now) (runs-as-it-loads-p entry symbol)))
                      (not (holds-model-p entry symbol)))
             (mark-outdated entry cause))
           :result)
          ((or stale (defines-p entry :constant))
           ;; Somebody's own version is not replaced just because the file's would compile anew.
           (when (and (not (overridden-p entry)) (mark-dirty entry))
             (remove-methods-on symbol entry))
           (if (compiled-in-p entry) :code :result))
          (expands :code)
          (t (when (may-have-filled-p entry symbol (car cause))
               (mark-outdated entry (cons (car cause) :lost)))
             :result))))

(defvar *removed-forms* (make-hash-table :test #'equal) "By key, the last that a sync has removed.")

(defun holders-of-old-values ()
  "(entry . symbols) for each whose value came from code that the files no longer have. Should that
code come back, what it mentions must not have changed meanwhile."
  (flet ((holder (entry &rest forms)
           (let ((forms (append forms (mapcar #'cdr (entry-value-from entry))
                                (mapcar #'cdr (entry-outdated-by entry)))))
             (and forms (list (cons entry (mapcar #'car (form-mentions forms))))))))
    (append (mapcan #'holder (remove-if-not #'live-p *doubtful*))
            (loop for entry in (mapcar #'leftover-entry *leftovers*)
                  unless (recompilable-p entry) append (holder entry (entry-form entry))))))

(defun outdate-old-values (changed cause source)
  "The symbols in the table CHANGED mean something else now, because of CAUSE, in SOURCE."
  (loop for (entry . symbols) in (and cause (holders-of-old-values))
        when (and (or (null source) (entry< source entry))
                  (not (member (car cause) (entry-keys entry) :test #'equal))
                  (some (lambda (symbol) (gethash symbol changed)) symbols))
          do (let ((*doubtful* '()))    ; it is there already, or has left its file
               (mark-outdated entry cause))))

(defun initialized-class (key)
  "The key of the class whose new instances the method KEY sets up, or NIL."
  (and (eq (first key) :method) (member (second key) '(initialize-instance shared-initialize))
       `(:class ,(first (fourth key)))))

(defun mark-dependants (key change cause &optional source)
  "Follow a CHANGE of KEY, which SOURCE defines, as far as it reaches. Return the entries reached."
  (let ((seen (make-hash-table :test #'eq))
        (queue '())
        (reached '()))
    (labels ((add (key change)
               (let* ((key (or (initialized-class key) key))
                      (symbol (key-symbol key)))
                 (when (and symbol (not (member (gethash symbol seen)
                                                (member change '(:template :result :code)))))
                   (setf (gethash symbol seen) change)
                   (push (cons key change) queue))))
             (reach (entry use key change)
               ;; A definition mentions its own name, and does not depend on itself.
               (when (and (not (eq entry source))
                          (let ((own (key-named (key-symbol key) entry)))
                            (or (not own)
                                (and (eq change :code) (not (eq (first own) :proclamation))))))
                 (affect entry (if (and (type-key-p key) (eq use :quoted) (not (expander-p entry)))
                                   :now ; a type is used by quoting it
                                   use)
                         (key-symbol key) change
                         ;; What a build runs before SOURCE cannot depend on it.
                         (and (or (null source) (entry< source entry)) cause)))))
      (add key change)
      (loop for (key . change) = (pop queue)
            while key
            do (loop for (entry . use) in (mentioners (key-symbol key))
                     for next = (reach entry use key change)
                     do (push entry reached)
                        (dolist (key (and next (entry-keys entry)))
                          (add key next)))))
    (outdate-old-values seen cause source)
    reached))

(defun mark-dependants-of (entry)
  "Mark what compiling ENTRY makes stale. Return the entries reached."
  (let ((new (not (eq (entry-state entry) :dirty)))
        (place (second (assignment-key entry))))
    (when (and place (symbolp place))
      (mark-dependants `(:variable ,place) :result `((:variable ,place) . :lost) entry))
    (loop for (key . form) in (entry-definitions entry)
          for old = (old-form key)
          for changed = (and new (not (similar-p old form)) (not (keeps-value-p key form)))
          for change = (change-of key (and new form))
          for adds = (member (first key) '(:method :compiler-macro)) ; to what was there
          for cause = (and changed
                           (cons key (if (or old adds) old (gethash key *removed-forms* :unused))))
          when (or changed (eq change :code))
            append (mark-dependants key change cause entry))))

(defun persons-variable-p (key)
  "True if a person has defined KEY by hand. Unless the agent edits that form, their value stays."
  (destructuring-bind (&whole origin &optional file emacs-text &rest more)
      (ask-kind #'kind-origin key)
    (declare (ignore more))
    (and origin (people) (not *change*) (or emacs-text (not file))
         (not (gethash key *overrides*)))))

(defun keeps-value-p (key form)
  "True if KEY is a variable whose value is to stay when FORM, its new definition, is loaded."
  (and (eq (first key) :variable) (present-p key)
       (or (not (eq (first form) 'defparameter))
           (persons-variable-p key)
           (let ((old (or (gethash key *overrides*) (old-form key))))
             (and old (similar-p (third old) (third form)))))))

;;; The order of a build
;;;
;;; An image has all definitions at once, and a build gets them one by one. Whether code really
;;; reaches a name that it mentions cannot be told, so what a build has once got through is trusted,
;;; and only what has moved or is newly mentioned since then is looked into.

(defstruct (link (:constructor link (user use key entry)))
  "USER has USE for KEY, which ENTRY defines."
  user use key entry)

(defun calls-p (entry symbol)
  "True if ENTRY calls or binds SYMBOL, as far as its text shows."
  (tree-has-p (lambda (item)
                (and (consp item) (or (eq (first item) symbol) (equal item `(function ,symbol)))))
              (entry-form entry)))

(defun callers (symbol)
  (loop for (entry) in (mentioners symbol)
        when (and (not (key-named symbol entry)) (calls-p entry symbol))
          collect entry))

(defun template-p (link)
  "True if LINK's mention becomes part of the code that uses its user, as in a macro's backquote."
  (let ((user (link-user link)))
    (or (and (expander-p user)
             (or (eq (link-use link) :quoted)
                 (and (eq (link-use link) :compiling) (calls-p user 'load-time-value))))
        (defines-p user :symbol-macro))))

(defun names-type-p (user symbol)
  "False if SYMBOL, which names a type, is more likely a variable of USER's."
  (or (defines-p user :class :structure :method :object-type)
      (tree-has-p (lambda (item) (equal item `',symbol)) (entry-form user))))

(defun links-between (user use symbol entry)
  "USER has USE for SYMBOL. List the links to those of ENTRY's definitions that it can mean."
  (let ((code (or (not (eq use :quoted)) (expander-p user))))
    (loop for key in (entry-keys entry)
          when (and (eq symbol (key-symbol key))
                    (not (key-named symbol user))
                    (tracked-component (entry-file user)) (tracked-component (entry-file entry))
                    (case (first key)
                      ((:type :class :structure :object-type)
                       (or (eq use :quoted) (names-type-p user symbol)))
                      ((:variable :constant :symbol-macro) code)
                      (:proclamation nil)
                      (t (and code (calls-p user symbol)))))
            collect (link user (if code use :now) key entry))))

(defun links-to (entry)
  (loop for symbol in (remove-duplicates (entry-symbols entry))
        append (loop for (user . use) in (mentioners symbol)
                     append (links-between user use symbol entry))))

(defun links-from (user)
  (loop for (symbol . use) in (entry-known-mentions user)
        append (loop for entry in (definers symbol)
                     append (links-between user use symbol entry))))

(defun moments (link step)
  "Each (entry . phase) at which a build may take STEP, which is :EXPAND or :RUN, with the mention
of LINK. The phase is :COMPILE or :LOAD."
  (let ((seen (make-hash-table :test #'eq)) (found '()))
    (labels ((visit-users (entry step)
               (unless (member step (gethash entry seen))
                 (push step (gethash entry seen))
                 (dolist (link (links-to entry)) (visit link step))))
             (visit (link step)
               (let ((user (link-user link)))
                 (cond ((template-p link) (visit-users user step))
                       ((eq step :expand) (push (cons user :compile) found))
                       ((eq (link-use link) :compiling)
                        (push (cons user (if (calls-p user 'load-time-value) :load :compile))
                              found))
                       ((eq (link-use link) :later))
                       ((expander-p user) (visit-users user :expand))
                       ((not (runs-as-it-loads-p user (key-symbol (link-key link))))
                        (visit-users user :run))
                       ((or (entry-early user) (defines-p user :constant))
                        (push (cons user :compile) found))
                       (t (push (cons user :load) found))))))
      (visit link step))
    found))

(defun needs (link step)
  "Each (link . step) that a build goes through as it takes STEP with the mention of LINK."
  (let ((seen (make-hash-table :test #'eq)) (found '()))
    (labels ((visit (link step)
               (let ((entry (link-entry link)))
                 (push (cons link step) found)
                 (unless (member step (gethash entry seen))
                   (push step (gethash entry seen))
                   (dolist (next (links-from entry))
                     (cond ((template-p next) (visit next step))
                           ((and (eq (link-use next) :now)
                                 (not (runs-as-it-loads-p entry (key-symbol (link-key next))))
                                 (eq step (if (expander-p entry) :expand :run)))
                            (visit next :run))))))))
      (visit link step))
    found))

(defun needed-p (link step)
  "True if it matters to STEP that the build has LINK's definition."
  (destructuring-bind (kind name &rest more) (link-key link)
    (declare (ignore more))
    (let ((user (link-user link)))
      (case kind
        ((:macro :compiler-macro :setf-expander :symbol-macro) (eq step :expand))
        (:variable (or (eq step :run) (calls-p user name)))
        ((:class :structure :object-type)
         (or (eq step :run)
             (some (lambda (key) (and (eq (first key) :method) (member name (fourth key))))
                   (entry-keys user))
             (and (defines-p user :structure)
                  (tree-has-p (lambda (item) (eq item name)) (second (entry-form user))))))
        (t (eq step :run))))))

(defun too-late-p (link step moment)
  "True if a build needs LINK's definition for STEP, and does not have it yet at MOMENT."
  (destructuring-bind (user . phase) moment
    (let ((entry (link-entry link)))
      (and (or (entry< user entry)
               (and (eq phase :compile) (eq step :run) (eq (entry-file user) (entry-file entry))
                    (not (entry-early entry)) (not (defines-p entry :constant :type))))
           (needed-p link step)))))

(defun late-definitions (link &optional (deep t))
  "The entries that a build may need for LINK before it has them. Unless DEEP, only LINK's own."
  (loop for step in '(:expand :run)
        for moments = (sort (moments link step) #'entry< :key #'car)
        for earliest = (remove nil (list (first moments) (find :compile moments :key #'cdr)))
        append (loop for (needed . step) in (and moments
                                                 (if deep (needs link step) `((,link . ,step))))
                     when (some (lambda (moment) (too-late-p needed step moment)) earliest)
                       collect (link-entry needed))))

(defun out-of-order (entry)
  "The entries that a build may need before it has them, because of what has changed about ENTRY."
  (let ((symbols (gethash entry *unchecked*)))
    (append (loop for link in (and (entry-placed entry) (links-to entry))
                  append (late-definitions link nil))
            (loop for link in (links-from entry)
                  when (or (entry-placed entry) (member (key-symbol (link-key link)) symbols))
                    append (late-definitions link)))))

(defun users-before (entry)
  "The entries that come before ENTRY in a build, and that an image compiles a copy of it into."
  (loop for link in (and (compiled-in-p entry) (links-to entry))
        append (loop for (user) in (moments link :expand) when (entry< user entry) collect user)))
