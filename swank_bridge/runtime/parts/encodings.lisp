;;;; Files that a build decodes otherwise than the ledger does.
;;;;
;;;; The ledger reads a file as an editor would. ASDF has one encoding for a system, pays no heed to
;;;; a coding line, and leaves a byte order mark in the text.

(in-package #:swank-bridge-runtime)

(defvar *decoding-faults* (make-hash-table :test #'equal))

(defun marked-p (text)
  (and (plusp (length text)) (= (char-code (char text 0)) #xFEFF)))

(defun text-in-build (path component)
  (ignore-errors (decode-file path (asdf:component-external-format component))))

(defun marks-text (names)
  (finding names "A build reads the byte order mark of ~a as a symbol. Save it without one"
           #'identity))

(defun marked-files-text (components)
  "Why loading COMPONENTS is about to fail on a variable that seems to have no name."
  (findings-text
   (marks-text (loop for component in components
                     for path = (asdf:component-pathname component)
                     when (marked-p (text-in-build path component))
                       collect (file-namestring path)))))

(defun beyond-ascii-p (item)
  (typecase item
    (character (> (char-code item) 127))
    ((or string symbol) (some #'beyond-ascii-p (string item)))))

(defun decoding-fault (file)
  ":MARK or :ENCODING, if a build gets other forms from FILE. Comments do not matter."
  (unless-changed
   *decoding-faults* (tracked-path file)
   (lambda (path)
     (let ((text (text-in-build path (tracked-component file))))
       (cond ((marked-p text) :mark)
             ((equal text (tracked-disk-text file)) nil)
             ((some (lambda (entry) (tree-has-p #'beyond-ascii-p (entry-form entry)))
                    (tracked-entries file))
              :encoding))))))

(defun build-drift-text ()
  "As DRIFT-TEXT, with the files that a build decodes otherwise. This is the whole account that
a verdict, a load or a sync gives, so it also has the agent told what this Lisp cannot see."
  (note-blind-spots)
  (loop for file in *tracked*
        for fault = (and (tracked-component file) (not (tracked-unread file)) (decoding-fault file))
        when (eq fault :mark) collect (file-label file) into marked
        when (eq fault :encoding) collect file into others
        finally (return (join-texts
                         (drift-text)
                         (findings-text
                          (marks-text marked)
                          (finding others "Not in the encoding that a build reads it in, or ~
                                           declared to be in another: ~a"
                                   #'file-label))))))
