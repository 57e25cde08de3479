;;;; The person's review of the agents' changes: listing, keeping and taking back.
;;;;
;;;; Emacs does all that touches a file, since it has the person's buffers and their encodings.

(in-package #:swank-bridge-runtime)

;;; Finding a definition in the files

(defvar *read-files*)

(defun full-label (form)
  (let ((*package* (find-package :keyword)))
    (definition-label form)))

(defun read-for-review (file)
  "FILE's text, that text in lower case, and a function that returns its entries."
  (or (gethash file *read-files*)
      (setf (gethash file *read-files*)
            (let ((text (or (ignore-errors (file-text file)) ""))
                  (entries :unread))
              (list text (string-downcase text)
                    (lambda ()
                      (when (eq entries :unread)
                        (let ((*package* (find-package :common-lisp-user))
                              (*readtable* (copy-readtable))
                              (*read-default-float-format* *read-default-float-format*))
                          (setf entries (read-entries text))))
                      entries))))))

(defun filed-version (form files)
  "Where the first of FILES that defines the same thing as FORM does so, as a property list."
  (let* ((label (full-label form))
         (head (and label (consp (rest form)) (second form)))
         (word (typecase head
                 (symbol (symbol-name head))
                 ((cons symbol) (string (if (eq (first head) 'setf) (second head) (first head))))
                 (string head))))
    (dolist (file (and label word files))
      (destructuring-bind (text lower entries) (read-for-review file)
        (let ((entry (and (search (string-downcase word) lower)
                          (find label (funcall entries) :from-end t :test #'equal
                                :key (lambda (entry) (full-label (entry-form entry)))))))
          (when entry
            (let ((start (entry-start entry)))
              (return (list :file (native-file-name (namestring file))
                            :line (line-at text start)
                            :filed (subseq text start (entry-end entry))
                            :package (package-name (entry-package entry))
                            :same (similar-p form (entry-form entry)))))))))))

(defun origins (change)
  "Where the things that CHANGE replaced came from, back through the agents' earlier versions."
  (loop for saved in (principal-cells (change-cells change))
        append (loop for one in (member change *changes*)
                     for older = (find-saved (saved-key saved) one)
                     when (and older (saved-origin older)) collect (saved-origin older))))

(defun candidate-files (change open-files)
  (remove-duplicates
   (remove nil (mapcar (lambda (file) (ignore-errors (probe-file file)))
                       (append (mapcar #'first (remove-if-not #'filed-origin-p (origins change)))
                               open-files
                               (and *follower* (mapcar 'tracked-path (symbol-value '*tracked*))))))
   :test #'equal :from-end t))

;;; Listing

(defun lambda-text (function)
  (let ((form (function-lambda-expression function))
        (*print-case* :downcase))
    (and form (ignore-errors (prin1-to-string form)))))

(defun old-text (definition change filed)
  "The text of what DEFINITION replaced, as far as anything has it."
  (let ((earlier (nearest-definition definition (earlier-changes change)))
        (saved (find-if #'saved-before (principal-cells (change-cells change)))))
    (cond ((or (null saved) (equal (definition-code definition) "")) nil)
          ((and earlier (plusp (length (definition-code earlier)))
                (agents-version-p saved change))
           (definition-code earlier))
          ((second (saved-origin saved)))
          ((and filed (not (getf filed :same)) (not (superseded-p change))
                (or (null (saved-origin saved)) (filed-origin-p (saved-origin saved))))
           (getf filed :filed))
          ((and (eq (first (saved-key saved)) :function) (functionp (first (saved-before saved))))
           (lambda-text (first (saved-before saved)))))))

(defun agents-version-p (saved change)
  (let ((earlier (nearest-saved (saved-key saved) (earlier-changes change))))
    (and earlier (same-state-p (saved-after earlier) (saved-before saved)))))

(defun definition-record (definition change files)
  (let* ((package (definition-package definition))
         (*package* (live-package package))
         (filed (filed-version (definition-form definition) files)))
    (list :code (definition-code definition) :package (package-name package)
          :old (old-text definition change filed) :filed filed
          :writable (and (definition-form definition) t))))

(defun superseded-p (change)
  (let ((cells (remove :variable (principal-cells (change-cells change))
                       :key (lambda (saved) (first (saved-key saved))))))
    (and cells (notany #'current-p cells))))

(defun change-record (change open-files)
  (list :id (change-id change) :agent (session-agent (change-session change))
        :time (- (change-time change) *unix-epoch*)
        :title (change-title change) :replaced (change-replaced change)
        :superseded (superseded-p change) :loaded (eq (change-source change) :file)
        :patches (change-patches change)
        :definitions (and (unfiled-p change)
                          (loop with files = (candidate-files change open-files)
                                for definition in (change-definitions change)
                                collect (definition-record definition change files)))))

(defun list-for-review (open-files)
  (let ((*read-files* (make-hash-table :test #'equal)))
    (loop for change in *changes*
          when (awaits-review-p change)
            collect (change-record change open-files))))

;;; Taking back

(defun follow-reverted-file (file before text)
  "Compile what differs in FILE between BEFORE and TEXT. Return the changes that this makes."
  (require-part "compile")
  (let ((earlier *changes*))
    (funcall 'compile/region-operation :file file :text "" :start 0 :rest text :before before)
    (remove (session) (changes-since earlier) :key #'change-session :test-not #'eq)))

(defun rename-back (change files)
  (require-part "rename")
  (destructuring-bind (home &rest names) (change-renaming change)
    (when (find-symbol (second (first names)) home) ; or else only the files had the new name
      (funcall 'rename/apply-operation :home home :names (mapcar #'reverse names) :files files
                                       :undoing (change-id change)))))

(defun followed-source-p (file)
  (let ((path (and *follower* (ignore-errors (probe-file file)))))
    (and path (not (equal (pathname-type path) "asd"))
         (find path (symbol-value '*tracked*) :key 'tracked-path :test #'equal))))

(defun edits-to-follow (change files)
  "Those of FILES whose edit may be in the image. One that was not compiled at the time gets
there as soon as the image next follows its file."
  (cond ((change-renaming change) '())
        ((eq (change-source change) :file) files)
        ((eq (change-source change) :code) '())
        (t (remove-if-not #'followed-source-p files :key #'first))))

(defun revert-for-person (change files)
  "Emacs has already taken CHANGE's edits out of FILES, each (name old-text new-text)."
  (let ((*caveats* '())
        (edited (edits-to-follow change files)))
    (when (change-renaming change)
      (rename-back change files))
    (loop for texts in edited
          do (dolist (reversal (apply #'follow-reverted-file texts))
               (keep-what-reversal-replaced reversal change)
               (pass-over reversal)))
    (when *follower*
      (require-part "revert"))
    (prog1 (undo change (and edited t))
      (with-lock (*lock*)
        (setf *reverted* (cons (change-id change)
                               (at-most *most-changes* *reverted*))))
      (hear-person nil (list :reverted :changes (list (change-id change)))))))

(defun review (command arguments)
  "Carry out one of the commands of lisply-bridge-changes, and return a list."
  (destructuring-bind (subject &rest more) arguments
    (if (eq command :list)
        (list-for-review subject)
        (let ((change (find-change subject)))
          (list (ecase command
                  (:revert (revert-for-person change (first more)))
                  (:keep (setf (change-accepted change) t))
                  (:written (setf (change-patches change) (first more)) t)))))))
