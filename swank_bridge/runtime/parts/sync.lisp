;;;; When the image follows its files: before code runs, after an edit, and on request.

(in-package #:swank-bridge-runtime)

(defvar *lag* nil "What the files have and the image lacks, as of the last look, or :UNKNOWN.")

;;; One job at a time has the ledger

(defvar *ledger-owner* nil)
(defvar *owners-stop* nil "The stop that the owner was in when it took the ledger, or :NEWER.")

(defun owner-stopped-p (owner)
  "True if OWNER has stopped in the debugger since it took the ledger."
  (let ((stop (ignore-errors (value-in-thread '*stop* (job-thread owner)))))
    (or (eq *owners-stop* :newer) (and stop (not (eq stop *owners-stop*))))))

(defun call-as-owner (function)
  "Only SBCL can look into another thread. Elsewhere the way into the debugger leaves word."
  #+sbcl (funcall function)
  #-sbcl (let ((outer *debugger-hook*))
           (call-with-debugger (lambda (condition hook)
                                 (let ((before (shiftf *owners-stop* :newer)))
                                   (unwind-protect (funcall outer condition hook)
                                     (setf *owners-stop* before))))
                               function)))

(defun call-with-ledger (seconds function otherwise)
  "Call FUNCTION once no other job has the ledger. If that takes SECONDS, or the job has stopped in
the debugger, call OTHERWISE on it. A lock could not tell those apart."
  (let ((owned nil))
    (unwind-protect
         (loop with deadline = (+ (now) seconds)
               for owner = (with-lock (*lock*)
                             (or *ledger-owner*
                                 (progn (setf *owners-stop* *stop* *ledger-owner* *job* owned t)
                                        nil)))
               do (cond (owned (return (call-as-owner function)))
                        ((or (eq owner *job*) (not *threads*) (owner-stopped-p owner)
                             (> (now) deadline))
                         (return (funcall otherwise owner)))
                        (t (sleep 0.005))))
      (when owned
        (setf *ledger-owner* nil)))))

(defun busy-text (owner)
  (format nil "Job ~d ~:[is still loading changed files. lisp_job wait waits for it~;has stopped ~
               in the debugger while loading changed files. Nothing else can sync until it is ~
               aborted or goes on~]."
          (job-id owner) (owner-stopped-p owner)))

(defmacro with-ledger ((project) &body body)
  "Run BODY for a call that asked for it, with the followed files freshly looked at."
  `(call-with-ledger 20
                     (lambda ()
                       (setf *lag* :unknown)
                       (follow-folder ,project)
                       (take-note-of-evaluations)
                       (look)
                       ,@body)
                     (lambda (owner) (refuse :busy "~a" (busy-text owner)))))

;;; Looking

(defvar *changed* nil "True if a file has changed since the image last tried to follow.")

(defun look-at-names ()
  "An import or the like that the agent has taken back may have changed how the files were read."
  (loop for key being the hash-keys of *overrides*
        when (and (package-key-p key) (not (present-p key)))
          do (remhash key *overrides*)
             (mark-all-unread)
             (setf *changed* t)))

(defun look ()
  "Notice what has been loaded, and what has changed on disk."
  (look-at-systems nil)
  (look-at-system-files)
  (forget-what-is-deleted)
  (look-at-names)
  (mapc #'follow-link *tracked*)
  (watch-folders *folders*)
  (dolist (file (append *system-files* *tracked*))
    (look-at-disk file)
    (when (and (tracked-unread file)
               (not (eq (tracked-text file)
                        (shiftf (tracked-tried-text file) (tracked-text file)))))
      (setf *changed* t))))

(defun take-note-of-evaluations ()
  "Record the agent's own definitions, which may differ from the files or agree with them again."
  (loop for (nil form package) in (reverse (with-lock (*lock*) (shiftf *evaluated* '())))
        do (let ((*package* (live-package package)))
             (when (typep form '(cons (member push pushnew) (cons keyword (cons (eql *features*)))))
               (pushnew (second form) *pushed-features*))
             (when (or (sets-scene-p form) (sets-syntax-p form))
               (setf *proclaimed* (or *proclaimed* (not (form-definitions form)))))
             (loop for (key . form) in (form-definitions form)
                   for entry = (last-definer key)
                   for agrees = (and entry (similar-p form (defining-form key entry)))
                   ;; A DEFVAR that finds a value does nothing.
                   do (cond ((and entry (eq (first form) 'defvar))
                             (setf form (defining-form key entry)))
                            ((and entry (eq (first key) :variable)
                                  (similar-p (third form) (third (defining-form key entry))))
                             (setf form (defining-form key entry)
                                   (entry-value-from entry) '()
                                   (entry-outdated-by entry) '()))
                            ((and agrees (gethash key *overrides*) (eq (change-of key) :code))
                             (mark-dependants key :code nil entry)
                             (setf *changed* t)))
                      (when (and (eq (first key) :function) (outgrown-p (second key)))
                        (setf *changed* t))
                      (setf (gethash key *overrides*) form)))))

(defun take-note-of-job ()
  "Record what this job has loaded, compiled and defined so far."
  (let* ((files (remove-duplicates (reverse (shiftf (job-files *job*) '())) :test #'equal))
         (evaluated *evaluated*)
         (loaded (or files (systems-changed-p))))
    (when loaded
      (setf *lag* :unknown)
      (let ((others (mapcar #'cdr (unfiled-functions))))
        (take-note-of-evaluations)
        (discard-experimental-fasls
         (loop for (path . how) in files when (eq how :compiled) collect path))
        (say :note (finding (append (look-at-systems t)
                                    (loop for (path . how) in files
                                          when (and (eq how :loaded) (followed-path-p path)
                                                    (equalp (pathname-type path) "lisp"))
                                            append (note-load (track path) t)))
                            "Files were loaded again, which reset ~a. lisp_system load and ~
                             lisp_test would have kept the values."
                            #'key-label))
        (accept-evaluated-functions others)))
    ;; What was defined after a load in the same call must count as newer than the file.
    (when loaded
      (with-lock (*lock*) (setf *evaluated* (append *evaluated* evaluated))))
    (take-note-of-evaluations)))

(defun load-changed-system-files ()
  (let ((before (all-dependencies)))
    (when (append (mapc #'load-system-file (remove-if-not #'tracked-unread *system-files*))
                  (remove nil (mapcar #'infer-dependencies-again
                                      (remove-if-not #'tracked-unread *tracked*))))
      (let ((after (all-dependencies)))
        (unless (equal before after)
          (setf *dependencies-in-doubt* t)
          (when (set-difference before after :test #'equal)
            (setf *newly-needing* (all-entries)))))
      (look-at-systems nil t)
      (look))))

(defun sync (&rest options &key only &allow-other-keys)
  "Apply the changes that LOOK has found, or ONLY those of one file. Return an OUTCOME."
  (unless only
    (load-changed-system-files)
    (setf *changed* nil))
  (keep-models :looking)
  (prog1 (apply #'apply-changes :allow-other-keys t
                (if only (list* :wanted-p (lambda (file) (eq file only)) options) options))
    (keep-models (if only :after :sync))))

(defun call-saying-new-drift (function)
  "Call FUNCTION, which syncs. Then say how the image has come to differ from a fresh build."
  (let ((before (residue-text)))
    (multiple-value-prog1 (funcall function)
      (let ((after (residue-text)))
        (say :drift (and (not (equal before after)) after))))))

;;; Around an operation that runs code

(defvar *last-root* nil)

(defun half-saved-p (file)
  "An editor empties a file before it writes the new text."
  (and (tracked-component file) (equal (tracked-text file) "") (tracked-entries file)))

(defun follow-before (apply)
  (unless (and (surely-unchanged-p) (not *changed*) (not (eq *lag* :unknown))
               (not (systems-changed-p)))
    (look)
    (cond ((and apply (find-if #'half-saved-p *tracked*))
           (setf *lag* (findings-text (finding (remove-if-not #'half-saved-p *tracked*)
                                               "~a is empty, so nothing was synced" #'file-label))))
          ((and apply (or *changed* (find :dirty (pending-entries) :key #'entry-state))
                (or *changed* (null (troubled-files))))
           (call-saying-new-drift
            (lambda ()
              (let ((text (outcome-text (sync))))
                (say :note (and text (format nil "Synced with the files. ~a" text))))))
           (setf *lag* (lag-text)))
          (t (unless apply
               (when *changed* (read-changed-files))
               (setf *changed* nil))
             (setf *lag* (lag-text)))))
  (say :drift (and *lag* (format nil "~a~:[ lisp_system sync applies the files.~;~]"
                                 *lag* (and apply (troubled-files))))))

(defun call-without-failing (function)
  "A fault in following the files must not cost the agent the call itself."
  (call-with-debugger
   (lambda (condition hook)
     (declare (ignore hook))
     (return-from call-without-failing
       (say :drift (format nil "Whether the image matches the files cannot be told: ~a"
                           (report condition 300)))))
   function))

(defun follow (phase mode root)
  "The runtime's *FOLLOWER*. PHASE is :BEFORE or :AFTER an operation in the project ROOT.
Changes are applied only if MODE is :APPLY and no person is connected."
  (flet ((work ()
           (unless (equal root *last-root*)
             (follow-folder (setf *last-root* root)))
           (cond ((eq phase :after) (take-note-of-job))
                 (t (when *evaluated* (take-note-of-evaluations))
                    (follow-before (and (eq mode :apply) (null (people))
                                        (not (careful-p)))))))
         (busy (owner)
           (when (eq phase :before)
             (say :drift (busy-text owner)))))
    (when (or (eq phase :before) (job-files *job*) *evaluated* (systems-changed-p))
      (call-with-ledger 2 (lambda () (call-without-failing #'work)) #'busy))))

(setf *follower* 'follow)

;;; On request

(defun ask-before-syncing (only)
  (read-changed-files)
  (require-part "risks")
  (flet ((wanted-p (entry) (member only (list nil (entry-file entry)))))
    (require-consent
     (append (loop for entry in (pending-entries)
                   when (and (wanted-p entry) (not (eq (entry-state entry) :dirty))
                             (not (held-back-p entry)))
                     append (funcall 'form-risks (entry-form entry)))
             (loop for old in *leftovers*
                   when (and (wanted-p (leftover-entry old)) (not (member old *held-back*)))
                     append (loop for key in (leftover-keys old)
                                  unless (entries-defining key)
                                    collect (format nil "remove ~a" (key-label key))))))))

(defun sync-now (&rest options)
  "Sync as a load or a test does: forms that define nothing are run, and errors stop."
  (when (careful-p)
    (ask-before-syncing (getf options :only)))
  (let ((*in-debugger* t))
    (unwind-protect (apply #'sync (append options (list :run-p (constantly t))))
      (setf *watched-until* 0))))

(defvar *sparing* nil "True while this thread's ASDF is to leave the followed systems alone.")

(defun spared-p (operation component)
  (and *sparing* (not (typep operation 'asdf:test-op)) (typep component 'asdf:component)
       (followed-name-p (asdf:component-name (asdf:component-system component)))))

(defun test-synced-system (system)
  "Have ASDF run SYSTEM's TEST-OP on the image as it is. By its dates, it would first load the
synced files again and reset their variables. :FORCE-NOT would make it skip the tests as well."
  (let* ((name (symbol-in :asdf/forcing "ACTION-FORCED-NOT-P"))
         (method (and name (not *sparing*)
                      (eval `(defmethod ,name :around (forcing (operation asdf:operation) component)
                               (declare (ignorable forcing))
                               (or (spared-p operation component) (call-next-method))))))
         (*sparing* t))
    (unwind-protect
         (asdf:test-system system
                           :force-not (remove (asdf:component-name system)
                                              (remove-if #'followed-name-p
                                                         (asdf:already-loaded-systems))
                                              :test #'string=))
      (when method
        (remove-method (fdefinition name) method)))))

(defun require-loadable (files &optional done)
  (when files
    (refuse :compile-failed "~a. The image has the old code there.~@[ ~a~]"
            (problems-text files) done)))

(define-operation "sync/apply" (project)
  "Bring the image in line with the files that it has loaded, and say what still differs."
  (with-ledger (project)
    (let ((done (outcome-text (sync-now))))
      (require-loadable (troubled-files) done)
      (say :drift (build-drift-text))
      (list :text (cond (done)
                        (*tracked* "No file has changed.")
                        (t "No file of the project is loaded. lisp_system load loads them."))))))

(define-operation "sync/resets" (file project)
  "List the variables that loading all of FILE again would reset."
  (with-ledger (project)
    (let ((tracked (tracked-file (uiop:parse-native-namestring file))))
      (when tracked
        (read-changed-files)
        (list :variables (mapcar #'key-label (reset-variables tracked)))))))
