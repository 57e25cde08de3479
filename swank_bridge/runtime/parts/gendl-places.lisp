;;;; Where a message is written. The Lisp knows only where its DEFINE-OBJECT starts.

(in-package #:swank-bridge-runtime)

(defun skipped-form-end (text start)
  (let ((*read-suppress* t) (*readtable* (copy-readtable nil)))
    (nth-value 1 (read-from-string text t nil :start start :preserve-whitespace t))))

(defun item-offsets (text start)
  "Where each element starts, of the list at START in TEXT. Those that #+ or #- drop are left out."
  (loop with at = (1+ start) and wanted = t
        while (text-at-p "(" text start)
        do (setf at (form-start text at))
        until (text-at-p ")" text at)
        if (or (text-at-p "#+" text at) (text-at-p "#-" text at))
          do (let* ((end (skipped-form-end text (+ at 2)))
                    (*read-eval* nil))
               (setf wanted (read-from-string (format nil "~a :yes ()" (subseq text at end)))
                     at end))
        else
          when (shiftf wanted t) collect at end
          and do (setf at (skipped-form-end text at))))

(defun word-at-p (name text offset)
  "True if the symbol at OFFSET in TEXT is called NAME, in whatever package."
  (and (not (find (char text offset) "(\""))
       (let ((word (subseq text offset (skipped-form-end text offset))))
         (string-equal name word :start2 (1+ (or (position #\: word :from-end t) -1))))))

(defun declaration-offset (text start name)
  "Where the DEFINE-OBJECT at START in TEXT declares NAME, and where the items after the name do."
  (loop for (key section) on (nthcdr 3 (item-offsets text start)) by #'cddr
        unless (or (word-at-p :documentation text key) (word-at-p :trickle-down-slots text key))
          do (dolist (entry (item-offsets text section))
               (let ((items (member #\" (or (item-offsets text entry) (list entry))
                                    :key (lambda (at) (char text at)) :test-not #'char=)))
                 (when (and items (word-at-p name text (first items)))
                   (return-from declaration-offset (values (first items) (rest items))))))))

(defun type-offsets (class text position)
  "Where TEXT defines or amends CLASS. The file may have changed since the Lisp noted POSITION."
  (remove-if-not (lambda (start)
                   (ignore-errors
                    (and (or (word-at-p :define-object text (1+ start))
                             (word-at-p :define-object-amendment text (1+ start)))
                         (word-at-p (class-name class) text (second (item-offsets text start))))))
                 (cons (form-start text (or (position-offset position nil text) 0))
                       (loop for at from 0 below (length text)
                             when (and (char= #\( (char text at))
                                       (or (zerop at) (char= #\Newline (char text (1- at)))))
                               collect at))))

(defun narrowed-location (location class name &optional input)
  "LOCATION, that of CLASS, narrowed to its message NAME or to the INPUT that this child is passed.
NIL if the file does not have that. Call it inside PLACES."
  (ignore-errors
   (destructuring-bind ((kind where &optional file &rest more) position &rest hints) (rest location)
     (declare (ignore more hints))
     (let* ((file (ecase kind (:file where) (:buffer-and-file file)))
            (text (source-text file)))
       (dolist (start (type-offsets class text position))
         (multiple-value-bind (offset items) (declaration-offset text start name)
           (when offset
             (let ((key (and input (loop for key in items by #'cddr
                                         when (word-at-p input text key) return key))))
               (return `(:location (:file ,file) (:position ,(1+ (or key offset))) nil))))))))))

(defun message-location (message &optional input)
  "Its method knows the file even when an amendment has added MESSAGE. Call it inside PLACES."
  (let* ((class (message-class message))
         (method (ignore-errors
                  (find class (generic-function-methods
                               (fdefinition (gendl (message-name message) :gdl-slots)))
                        :key (lambda (method) (first (method-specializers method))))))
         (location (ignore-errors (find-source-location (or method class)))))
    (or (narrowed-location location class (message-name message) input) location)))

(defun message-place (message &optional input)
  (first (places (lambda () (list (list (message-location message input)))))))
