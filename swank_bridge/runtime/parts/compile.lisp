;;;; Compiling code, a file, or the forms of a file that an edit has changed.

(in-package #:swank-bridge-runtime)

(define-operation "compile/code" (code doubt load)
  "Compile the forms of CODE as one file. With LOAD, load the result."
  (check-syntax code doubt)
  (flet ((entries ()
           (let ((*package* *package*) (*readtable* (copy-readtable))
                 (*read-default-float-format* *read-default-float-format*))
             (read-entries code))))
    (when (and load (careful-p))
      (require-consent-for (mapcar #'entry-form (entries))))
    (with-change (:code)
      (mapc #'watch-form (mapcar #'entry-form (entries)))
      (let ((result (compile-text code load "<code>")))
        (dolist (entry (and (getf result :loaded) (entries)) result)
          (journal-form (entry-form entry) (subseq code (entry-start entry) (entry-end entry))
                        (entry-package entry) :how :compiled))))))

(defun journal-file (path)
  (let ((form `(load ,(namestring path) :external-format ,(nth-value 1 (file-text path)))))
    (journal-form form (with-standard-io-syntax
                        (write-to-string form :readably nil :case :downcase))
                  *package*)))

(defun same-source-p (a b)
  "True if the texts A and B differ at most in how their bytes were decoded."
  (flet ((plain (text) (remove-if-not (lambda (character) (< 0 (char-code character) 128)) text)))
    (string= (plain a) (plain b))))

(defun text-to-compile (path sent)
  "SENT is the file as the bridge reads it. The Lisp's machine may have another version, which is
the one to compile unless the image has had an edit that it lacks."
  (let* ((known (tracked-file path))
         (own (or (read-source path (and known (tracked-component known)))
                  (refuse :bad-argument "The image cannot read ~a. Check its permissions." path))))
    (cond ((null sent) own)
          ((or (same-source-p sent own) (looks-like-utf-16-p own)) sent)
          (t (let ((edited (and known
                                (not (equal (tracked-text known) (tracked-disk-text known))))))
               (say :drift (format nil "The Lisp's machine has another version of ~a than the ~
                                        project. ~:[Its own~;The project's~] was compiled."
                                   (file-namestring path) edited))
               (if edited sent own))))))

(define-operation "compile/file" (file text load)
  "Compile FILE, of which the bridge has TEXT, leaving no fasl behind. With LOAD, load the result."
  (let* ((path (truename (require-file file)))
         (known (with-ledger (nil) (tracked-file path)))
         (text (text-to-compile path text))
         (reset (and known (reset-variables known))))
    (flet ((run () (compile-text text load (namestring path) :path path)))
      (keep-models :looking)
      (with-change (:file)
        (let ((result (if (and known (tracked-component known)) (call-as-file known #'run) (run))))
          (when (getf result :loaded)
            (journal-file path)
            (with-ledger (nil)
              (note-load (track path) t text)
              (setf *changed* t)))
          (keep-models :after)
          (list* :synced (and (getf result :loaded)
                              (findings-text (finding reset "Reset ~a" #'key-label)))
                 result))))))

(defun track-edited-file (path before)
  "The record of PATH. If it is not followed yet, it is taken to have been loaded as BEFORE."
  (let ((file (track path)))
    (unless (or (tracked-read-text file) (tracked-component file))
      (setf (tracked-text file) before)
      (read-file file)
      (note-first-load file t))
    file))

(defun require-readable (file)
  (when (tracked-unread file)
    (let ((problem (tracked-problem file)))
      (unless (or (tracked-component file) (tracked-read-text file))
        (untrack file))
      (if (search "does not designate any package" problem)
          (refuse :unknown-package "~a. Load the file's system with lisp_system load." problem)
          (refuse :compile-failed "~a." problem)))))

(defun compile-again (entries)
  "Have ENTRIES compiled though they have not changed, unless that would reset a closure."
  (dolist (entry entries)
    (when (and (entry-definitions entry)
               (not (and (let-p entry)
                         (every #'present-p (entry-keys entry)))))
      (set-state entry :dirty))))

(defun load-what-compiling-needs (entries)
  "A file that has only been edited is taken to be loaded. Where the image lacks one of its macros
or the like after all, and ENTRIES use that, have it loaded with them."
  (dolist (entry (set-difference (mapcan #'called-entries entries) entries))
    (when (and (member entry (tracked-assumed (entry-file entry)))
               (eq (entry-state entry) :loaded)
               (or (entry-early entry) (compiled-in-p entry))
               (not (defines-p entry :suite))
               (notevery #'present-p (entry-keys entry)))
      (setf (entry-unverifiable entry) nil)
      (set-state entry :new))))

(defun unlisted-text (file)
  (and (not (tracked-component file)) *components*
       (format nil "No loaded system lists ~a, so a fresh build may lack it" (file-label file))))

(defun backlog (file before)
  "What FILE had changed already, when it held BEFORE, and the image lacks. The person has consented
to one edit, or is taking one back, and the rest may be work of theirs that is half done."
  (setf (tracked-text file) before (tracked-unread file) t)
  (read-changed-files)
  (append (loop for entry in (pending-entries)
                when (and (eq (entry-file entry) file) (not (eq (entry-state entry) :dirty)))
                  collect (entry-form entry))
          *leftovers*))

(define-operation "compile/region" (file text start rest before project)
  "Follow an edit of FILE, which held BEFORE and now holds TEXT and then REST.
The forms of TEXT from START on are the edited ones. If none of them has changed they are compiled
all the same, which is how the agent puts the file's version back in place of an experiment."
  (let ((path (require-file file)))
    (with-ledger (project)
      (let ((file (track-edited-file path (or before "")))
            (*held-back* '()))
        (look-at-disk file)
        (when (and before (or (careful-p) (for-person-p)))
          (setf *held-back* (backlog file before)))
        (setf (tracked-text file) (concatenate 'string text rest) (tracked-unread file) t)
        (labels ((edited-p (entry)
                   (and (eq (entry-file entry) file)
                        (< start (entry-end entry)) (< (entry-start entry) (length text))))
                 (edited () (remove-if-not #'edited-p (tracked-entries file))))
          (read-changed-files)
          (setf *held-back* (set-difference *held-back* (mapcar #'entry-form (edited))
                                            :test #'similar-p))
          (unless (or (tracked-unread file) (some #'edited-p (pending-entries)))
            (compile-again (edited)))
          (when (tracked-assumed file)
            (load-what-compiling-needs (edited)))
          (let ((outcome (with-change (:file)
                           (prog1 (call-saying-new-drift
                                   (lambda () (sync-now :only file :run-p #'edited-p)))
                             (require-readable file)
                             (unless (tracked-problem file)
                               (mapc #'journal-entry (edited)))))))
            (say :drift (findings-text (problems-text (remove file (outcome-failed outcome)))
                                       (unlisted-text file)))
            (list :loaded (not (tracked-problem file)) :failed (and (tracked-problem file) t)
                  :files 1 :notes (outcome-notes outcome)
                  :synced (outcome-text outcome (edited)))))))))

(define-operation "compile/system" (file)
  "Load the .asd FILE again. ASDF would miss a change made in the second in which it last did."
  (call-collecting-notes (lambda () (asdf:load-asd (require-file file))))
  (list :text "ASDF has read the file again. lisp_system load loads what is new."))
