;;;; The ledger: the forms that the followed files have, and how each stands to the image.
;;;;
;;;; When a file changes, its new entries are matched with the old. One that matches keeps its
;;;; state. One that does not is :NEW, and an old one without a match becomes a leftover: the image
;;;; still has what it defined or did. docs/internals/ledger.md has the whole account.

(in-package #:swank-bridge-runtime)

(defstruct (tracked (:print-object (lambda (file stream)
                                     (print-unreadable-object (file stream :type t)
                                       (princ (tracked-name file) stream)))))
  path name                             ; its truename, and the native form of that
  component load-time                   ; ASDF's, if a system lists it
  (order 0)                             ; its place in a build
  stamp disk-text                       ; when it was last looked at, and what it held
  text entries                          ; what is wanted in the image, and that as last read
  read-text                             ; the text that ENTRIES come from
  float-format                          ; what it leaves for the files that are loaded after it
  (tried-text :none)                    ; the text that the image last tried to follow
  unread                                ; whether TEXT is still to be read
  date                                  ; the one that it had when we last loaded from it
  problem                               ; why it cannot be read, or compiled
  assumed                               ; the entries that count as loaded, though no load was seen
  unknown)                              ; whether it had changed before we first saw it

(defstruct leftover entry keys)

(defvar *tracked* '() "The followed files, in the order of a build.")
(defvar *tracked-by-name* (make-hash-table :test #'equal))
(defvar *leftovers* '())
(defvar *held-back* '()
  "The changed forms, and the leftovers, that the sync in hand must leave as they are.")
(defvar *mentioners* (make-hash-table :test #'eq) "By symbol, (entry . use) of those that have it.")
(defvar *entries-by-key* (make-hash-table :test #'equal))
(defvar *pending* '() "The entries that may not be :LOADED.")
(defvar *doubtful* '() "The entries that may be loaded, and still differ from a fresh build.")
(defvar *unchecked* (make-hash-table :test #'eq)
  "The entries that no build has met as they stand, each with the symbols that are new in it.")
(defvar *moved* '() "The loaded entries that have changed places since the last sync.")
(defvar *repeated* '() "The entries that add to a list, and have been run more than once.")
(defvar *newly-needing* '() "The entries that may use a library or package that a build lacks.")
(defvar *overrides* (make-hash-table :test #'equal) "By key, the form that the agent evaluated.")

;;; Entries

(defun live-p (entry) (not (eq (entry-state entry) :gone)))

(defun entry-definitions (entry)
  "(key . form) of what ENTRY defines. Its macros are expanded only when this is first asked."
  (when (eq (entry-known-definitions entry) :unknown)
    (let ((*package* (entry-package entry)))
      (setf (entry-known-definitions entry) (form-definitions (entry-form entry)))
      (loop for (key) in (entry-known-definitions entry)
            do (pushnew entry (gethash key *entries-by-key*)))))
  (entry-known-definitions entry))

(defun entry-keys (entry) (mapcar #'car (entry-definitions entry)))

(defun entry-symbols (entry) (remove nil (mapcar #'key-symbol (entry-keys entry))))

(defun key-named (symbol entry) (find symbol (entry-keys entry) :key #'key-symbol))

(defun defines-p (entry &rest kinds)
  (some (lambda (definition) (member (caar definition) kinds)) (entry-definitions entry)))

(defun all-entries () (loop for file in *tracked* append (tracked-entries file)))

(defun defines-names-p (entry) (some #'package-key-p (entry-keys entry)))

(defun effect-p (entry)
  "True if ENTRY is run only for what it does."
  (let ((form (entry-form entry)))
    (and (consp form) (not (member (first form) '(quote declaim)))
         (not (entry-role entry)) (null (entry-definitions entry)))))

(defun assignment-key (entry)
  (let ((form (entry-form entry)))
    (and (typep form '(cons (member setf setq) (cons t (cons t null))))
         `(:assignment ,(second form)))))

(defun entry< (a b)
  (if (eq (entry-file a) (entry-file b))
      (< (entry-start a) (entry-start b))
      (< (tracked-order (entry-file a)) (tracked-order (entry-file b)))))

(defun mentioners (symbol)
  (let ((found (gethash symbol *mentioners*)))
    (if (every (lambda (one) (live-p (car one))) found)
        found
        (setf (gethash symbol *mentioners*) (remove-if-not #'live-p found :key #'car)))))

(defun entries-defining (key)
  "The entries that define KEY, in the order of a build."
  (loop for (entry) in (mentioners (key-symbol key)) do (entry-definitions entry))
  (sort (loop for entry in (gethash key *entries-by-key*)
              when (and (live-p entry) (assoc key (entry-definitions entry) :test #'equal))
                collect entry)
        #'entry<))

(defun last-definer (key) (first (last (entries-defining key))))

(defun definers (symbol)
  "The entries that define anything with the name SYMBOL."
  (loop for (entry) in (mentioners symbol)
        when (key-named symbol entry) collect entry))

(defun defining-form (key entry)
  (cdr (assoc key (entry-definitions entry) :test #'equal)))

(defun mark-unchecked (entry &key moved symbols)
  "ENTRY has MOVED, or has come to mention SYMBOLS, so a build may meet things out of order."
  (when (and moved (eq (entry-state entry) :loaded))
    (push entry *moved*))
  (when (or moved symbols)
    (setf (entry-placed entry) (or moved (entry-placed entry))
          (gethash entry *unchecked*) (union symbols (gethash entry *unchecked*)))))

(defun mark-checked (entry)
  (setf (entry-placed entry) nil)
  (remhash entry *unchecked*))

(defun set-state (entry state)
  (when (and (not (eq state :loaded)) (member (entry-state entry) '(:loaded :gone)))
    (push entry *pending*))
  (setf (entry-state entry) state))

(defun pending-entries ()
  "The entries that are :NEW, :FAILED or :DIRTY, in the order of a build."
  (let ((seen (make-hash-table :test #'eq)))
    (setf *pending* (remove-if (lambda (entry)
                                 (or (member (entry-state entry) '(:loaded :gone))
                                     (shiftf (gethash entry seen) t)))
                               *pending*))
    (sort (copy-list *pending*) #'entry<)))

(defun enter (entry file)
  (setf (entry-file entry) file
        (entry-known-mentions entry) (form-mentions (list (entry-form entry) (entry-scene entry))))
  (loop for (symbol . use) in (entry-known-mentions entry)
        do (push (cons entry use) (gethash symbol *mentioners*)))
  (when (or (direct-keys (entry-form entry)) (eq (entry-state entry) :new))
    (push entry *pending*)
    (when (direct-keys (entry-form entry))
      (entry-definitions entry))))

(defun retire (entry)
  "ENTRY has left its file. Remember what the image still has of it."
  (let ((keys (or (entry-keys entry)
                  (and (effect-p entry) (list (or (assignment-key entry) '(:other)))))))
    (when (and keys (not (eq (entry-state entry) :new)))
      (push (make-leftover :entry (copy-entry entry) :keys keys) *leftovers*))
    (setf (entry-state entry) :gone)
    (dolist (key (entry-keys entry))
      (setf (gethash key *entries-by-key*) (delete entry (gethash key *entries-by-key*))))))

(defun leftovers-of (key)
  (remove-if-not (lambda (old) (member key (leftover-keys old) :test #'equal)) *leftovers*))

(defun strike-leftover (key)
  "The image no longer has the old version of KEY."
  (dolist (old (leftovers-of key))
    (setf (entry-state (leftover-entry old)) :dirty) ; should its text come back
    (unless (setf (leftover-keys old) (remove key (leftover-keys old) :test #'equal))
      (setf *leftovers* (remove old *leftovers*)))))

(defun inherit (entry old)
  "ENTRY has the same form as OLD, and so stands to the image as OLD did."
  (setf (entry-state entry) (entry-state old)
        (entry-unverifiable entry) (entry-unverifiable old)
        (entry-warned entry) (entry-warned old)
        (entry-guarded entry) (entry-guarded old)
        (entry-value-from entry) (entry-value-from old)
        (entry-outdated-by entry) (entry-outdated-by old))
  (unless (or (eq (entry-file entry) (entry-file old)) (recompilable-p entry)
              (null (entry-file entry)))
    (setf (entry-unverifiable entry) t)) ; the image still says that it came from the other file
  (mark-unchecked entry :moved (entry-placed old) :symbols (gethash old *unchecked*))
  (push entry *pending*)
  (push entry *doubtful*))

(defun let-p (entry) (typep (entry-form entry) '(cons (member let let*))))

(defun recompilable-p (entry)
  "False if running ENTRY again could reset something: a variable, or those of a closure."
  (and (entry-definitions entry)
       (not (let-p entry))
       (notevery (lambda (key) (or (eq (first key) :variable) (package-key-p key)))
                 (entry-keys entry))))

(defun mark-dirty (entry)
  (when (and (eq (entry-state entry) :loaded) (recompilable-p entry))
    (set-state entry :dirty)))

(defun bucket (entry)
  "What two similar entries have in common, and most others do not."
  (let ((form (entry-form entry)))
    (and (consp form)
         (loop for item in (list (car form) (and (consp (cdr form)) (cadr form)))
               collect (and (symbolp item) (symbol-package item) item)))))

(defun keep-entry (old entry file)
  "The entry that is to stand for ENTRY, which was just read from FILE and has OLD's form."
  (cond ((and (similar-p (entry-scene old) (entry-scene entry))
              (eq (entry-package old) (entry-package entry))
              (eq (not (entry-early old)) (not (entry-early entry))))
         (setf (entry-start old) (entry-start entry)
               (entry-end old) (entry-end entry))
         old)
        (t (inherit entry old)
           (setf (entry-state old) :gone)
           (enter entry file)
           (mark-dirty entry)
           (mark-unchecked entry :moved t)
           entry)))

(defun mentioned-symbols (entry) (mapcar #'car (entry-known-mentions entry)))

(defun note-rewritten (entry old)
  "ENTRY has taken the place of OLD, so only what it uses anew can be out of order."
  (mark-unchecked entry :moved (entry-placed old)
                        :symbols (append (mapcar #'car (set-difference (entry-known-mentions entry)
                                                                       (entry-known-mentions old)
                                                                       :test #'equal))
                                         (gethash old *unchecked*))))

(defun match-entries (file fresh)
  "Make FRESH, which were just read, the entries of FILE. Those that it had already stay."
  (let ((unmatched (make-hash-table :test #'equal))
        (furthest -1))
    (dolist (old (reverse (tracked-entries file)))
      (push old (gethash (bucket old) unmatched)))
    (labels ((take (entry test)
               (let* ((bucket (bucket entry))
                      (old (find-if test (gethash bucket unmatched))))
                 (setf (gethash bucket unmatched) (remove old (gethash bucket unmatched)))
                 old))
             (same (entry)
               (take entry (lambda (old) (similar-p (entry-form entry) (entry-form old)))))
             (rewritten (entry)
               (take entry (lambda (old) (and (eq (entry-early old) (entry-early entry))
                                              (equal (direct-keys (entry-form entry))
                                                     (direct-keys (entry-form old)))))))
             (follow-order (old)
               (if (< (entry-start old) furthest)
                   (mark-unchecked old :moved t)
                   (setf furthest (entry-start old))))
             (match (entry same)
               (let ((old (or same (rewritten entry))))
                 (when old (follow-order old))
                 (cond (same (keep-entry same entry file))
                       (t (enter entry file)
                          (cond (old (note-rewritten entry old) (retire old))
                                (t (mark-unchecked entry :moved t
                                                         :symbols (mentioned-symbols entry))))
                          entry)))))
      (setf (tracked-entries file) (mapcar #'match fresh (mapcar #'same fresh))))
    (loop for rest being the hash-values of unmatched do (mapc #'retire rest))))

(defun match-leftovers ()
  "A new entry that is a leftover's form has come back, or has moved from another file."
  (dolist (entry (and *leftovers* (pending-entries)))
    (let ((old (and (eq (entry-state entry) :new)
                    (find (entry-form entry) *leftovers*
                          :key (lambda (old) (entry-form (leftover-entry old)))
                          :test #'similar-p))))
      (when old
        (setf *leftovers* (remove old *leftovers*))
        (inherit entry (leftover-entry old))
        (unless (and (eq (entry-file entry) (entry-file (leftover-entry old)))
                     (similar-p (entry-scene entry) (entry-scene (leftover-entry old))))
          (mark-dirty entry))))))

;;; Reading files

(defun declared-format (octets)
  "The external format that a -*- coding: NAME -*- line at the start of OCTETS names, or NIL."
  (let* ((head (map 'string #'code-char (at-most 200 octets)))
         (at (search "coding:" head :start2 (or (search "-*-" head) (length head))))
         (name (and at (first (uiop:split-string (string-left-trim " " (subseq head (+ at 7)))
                                                 :separator (format nil " ;~%~c" #\Return))))))
    (when name
      (or (find-external-format name)
          (intern (string-upcase (loop for suffix in '("-unix" "-dos" "")
                                       when (uiop:string-suffix-p name suffix)
                                         return (subseq name 0 (- (length name) (length suffix)))))
                  :keyword)))))

(defun read-source (path component)
  "The text of the file PATH, without a byte order mark, or NIL if it cannot be had."
  (ignore-errors
   (let* ((octets (with-open-file (in path :element-type '(unsigned-byte 8))
                    (loop repeat 200 for octet = (read-byte in nil) while octet collect octet)))
          (format (or (declared-format octets)
                      (and component (asdf:component-external-format component))))
          (text (file-text path format)))
     (coerce (string-left-trim (list (code-char #xFEFF)) text) '(simple-array character (*))))))

(defun looks-like-utf-16-p (text)
  (find (code-char 0) text :end (min 8 (length text))))

(defun look-at-disk (file)
  "Notice a change to FILE. Return true if there was one."
  (let ((stamp (file-stamp (tracked-name file))))
    (unless (and (equal stamp (shiftf (tracked-stamp file) stamp)) (not (eq stamp :recent)))
      (let ((text (read-source (tracked-path file) (tracked-component file))))
        (unless (equal text (shiftf (tracked-disk-text file) text))
          (setf (tracked-text file) text
                (tracked-unread file) t))))))

(defun only-wraps-p (method)
  "True unless METHOD, on PERFORM, is a primary method for a class that is not ASDF's own."
  (or (method-qualifiers method)
      (every (lambda (specializer)
               (and (typep specializer 'class)
                    (or (eq specializer (find-class t))
                        (prefix-p "ASDF"
                                  (package-name (symbol-package (class-name specializer)))))))
             (method-specializers method))))

(defun call-as-system-would (component function)
  "Call FUNCTION where ASDF would call the compiler on COMPONENT: inside its :AROUND-COMPILE hook,
and inside the system's own methods on PERFORM."
  (let* ((operation (asdf:make-operation 'asdf:compile-op))
         (methods (compute-applicable-methods #'asdf:perform (list operation component)))
         (slot (uiop:find-symbol* :around-compile :asdf/component))
         (had (and (slot-boundp component slot) (list (slot-value component slot))))
         (hook (asdf/component:around-compile-hook component))
         (thread (current-thread)))
    (labels ((put-back ()
               (if had
                   (setf (slot-value component slot) (first had))
                   (slot-makunbound component slot)))
             (instead-of-compiling (compile)
               (when (eq thread (current-thread))
                 (put-back)
                 (setf compile (lambda (&rest options)
                                 (declare (ignore options))
                                 (return-from call-as-system-would (funcall function)))))
               (uiop:call-around-hook hook compile)))
      ;; A primary method of the system's own might compile without ever reaching the hook.
      (if (and (find '(:around) methods :key #'method-qualifiers :test #'equal)
               (every #'only-wraps-p methods))
          (unwind-protect (progn (setf (slot-value component slot) #'instead-of-compiling)
                                 (asdf:perform operation component))
            (put-back))
          (instead-of-compiling nil)))))

(defun call-as-file (file function)
  "Call FUNCTION with the settings under which a build starts on FILE, and none of the agent's."
  (let ((earlier (loop with format = nil
                       for other in (and (tracked-component file) *tracked*)
                       until (eq other file)
                       do (setf format (or (tracked-float-format other) format))
                       finally (return format))))
    (progv (mapcar #'car *private-defaults*) (mapcar #'cdr *private-defaults*)
      (let ((*package* (find-package :common-lisp-user))
            (*readtable* (or (first *image-syntax*) *readtable*))
            (*read-default-float-format*
              (or earlier (second *image-syntax*) *read-default-float-format*)))
        (if (tracked-component file)
            (call-as-system-would (tracked-component file) function)
            (funcall function))))))

(defun remember-syntax (entries format)
  "Have a call that names the package of ENTRIES read as they were read.
Return the float format that they have set, if it is not FORMAT, the one that they started with."
  (let ((own (find-if (lambda (entry)
                        (and (eq (entry-role entry) :syntax)
                             (not (eq (first (entry-form entry)) 'in-package))))
                      entries)))
    (when (and own (not (eq *package* (find-package :common-lisp-user))))
      (setf *package-syntax* (acons *package* (list *readtable* *read-default-float-format*)
                                    (remove *package* *package-syntax* :key #'car))))
    (and (not (eq format *read-default-float-format*)) *read-default-float-format*)))

(defun read-file-entries (file text)
  "As READ-ENTRIES, for TEXT as the contents of FILE."
  (call-as-file
   file
   (lambda ()
     (let ((*package* *package*)
           (*readtable* (copy-readtable))
           (*read-default-float-format* *read-default-float-format*)
           (format *read-default-float-format*)
           (*compile-file-pathname* (tracked-path file))
           (*compile-file-truename* (tracked-path file)))
       (multiple-value-bind (entries fault) (read-entries text)
         (setf (tracked-float-format file) (remember-syntax entries format))
         (values entries fault))))))

(defun read-file (file)
  "Bring FILE's entries up to date with its text. If that cannot be read they stay as they are,
and the result is the entries before the fault, unless the text looks half saved."
  (let* ((text (tracked-text file))
         (wide (and text (looks-like-utf-16-p text))))
    (multiple-value-bind (entries fault) (and text (not wide) (read-file-entries file text))
      (setf (tracked-problem file)
            (cond ((null text) (format nil "~a is missing" (file-label file)))
                  (wide (format nil "~a seems to be UTF-16, which Lisp does not read. Save it as ~
                                     UTF-8"
                                (file-label file)))
                  (fault (format nil "~a:~d cannot be read: ~a"
                                 (file-label file) (first fault) (second fault))))
            (tracked-unread file) (and (tracked-problem file) t))
      (cond ((not (tracked-problem file))
             (match-entries file entries)
             (setf (tracked-read-text file) text)
             nil)
            ((not (third fault)) entries)))))

;;; Names for people

(defvar *roots* '() "The folders whose systems are followed, the project's first.")

(defun file-label (file)
  (let* ((name (tracked-name file))
         (root (find-if (lambda (root) (prefix-p root name)) *roots*)))
    (subseq name (length root))))

(defun key-label (key)
  (let* ((home (find-if (lambda (symbol) (and symbol (symbolp symbol) (not (system-p symbol))))
                        (cons (key-symbol key) (and (eq (first key) :method) (fourth key)))))
         (*package* (or (and home (symbol-package home)) *package*)))
    (destructuring-bind (kind &optional name more specializers) key
      (string-downcase
       (case kind
         (:method (format nil "~a~{ ~a~} ~a"
                          (brief name) (mapcar #'brief more)
                          (if specializers (brief specializers) "()")))
         ((:export :import :shadow :use) (format nil "the ~a of ~a" kind name))
         (:nickname (format nil "the nickname ~a" name))
         (:slot-reader (format nil "~a of ~a" (brief name 60) (brief more)))
         (:compiler-macro (format nil "the compiler macro ~a" (brief name 60)))
         (:setf-expander (format nil "the setf expander of ~a" (brief name 60)))
         (:amendment (format nil "the amendment of ~a" (brief name 60)))
         (:package (format nil "package ~a" name))
         (:test (format nil "test ~a" (name-label name)))
         (:proclamation (format nil "(~a ~a)" (brief more) (brief name)))
         (t (brief name 60)))))))

(defun entry-label (entry)
  (let ((*package* (live-package (entry-package entry))))
    (if (entry-definitions entry)
        (key-label (first (entry-keys entry)))
        (string-downcase (brief (entry-form entry) 50)))))

(defun entry-place (entry)
  (format nil "~a:~d" (file-label (entry-file entry))
          (line-at (tracked-read-text (entry-file entry)) (entry-start entry))))

(defun list-text (items &optional (label #'identity) (most 8))
  (let ((labels (remove-duplicates (loop for item in items repeat (* 4 most)
                                         collect (funcall label item))
                                   :test #'equal :from-end t)))
    (format nil "~{~a~^, ~}~:[~; and more (~d in all)~]"
            (at-most most labels) (> (length labels) most) (length items))))
