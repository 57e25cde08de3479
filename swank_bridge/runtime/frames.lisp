;;;; The stack as the agent sees it: the user's frames, and not ours.
;;;;
;;;; Frame 0 is the innermost frame of the user's code. Of the Lisp's own frames above it, only the
;;;; one that the user's code called is shown. Those between the user's frames are all shown.

(in-package #:swank-bridge-runtime)

(defstruct (frame (:constructor make-frame (index raw name owner)))
  index                                 ; SWANK's number for it
  raw name
  owner)                                ; :USER, :SYSTEM or :HIDDEN

(defvar *hidden-packages* '() "Those of a test framework, while it runs a test.")

(defun symbol-owner (symbol)
  (let ((package (symbol-package symbol)))
    (cond ((or (null package) (keywordp symbol)) :system)
          ((or (our-package-p package) (member package *hidden-packages*)) :hidden)
          ((not (system-package-p package)) :user)
          ((some (lambda (word) (search word (symbol-name symbol)))
                 '("EVAL" "FOOMACROLET" "INTERRUPT" "SIGNAL-HANDLER" "RUN-HOOK" "DEBUGGER"
                   "SINGLE-STEP" "COMPILE-IN-LEXENV" "ENCAPSULATION"))
           :hidden)
          (t :system))))

(defun name-owner (name)
  (typecase name
    (symbol (symbol-owner name))
    (atom (if (equal name "top level form") :user :hidden))
    (t (let ((outer (second (member :in name))))
         (cond ((and outer (symbolp (second name)) (eq (symbol-owner (second name)) :hidden))
                :hidden)
               ((stringp outer) (if (prefix-p "SYS:" outer) :hidden :user))
               (outer (name-owner outer))
               ((eq (first name) 'lambda) :user)
               ((equal (string (first name)) "EMF") :hidden)
               ((equal (string (first name)) "TOP-LEVEL-FORM") :user)
               (t (let ((owners (labels ((walk (item)
                                           (typecase item
                                             (symbol (list (symbol-owner item)))
                                             (cons (append (walk (car item)) (walk (cdr item)))))))
                                  (walk (rest name)))))
                    (or (find :user owners) (find :hidden owners) :system))))))))

(defun printed-frame (raw limit)
  (brief-text raw limit (lambda (stream)
                          (let ((*print-circle* t))
                            (write-frame raw stream)))))

(defun name-in-printed-frame (raw)
  "The first word of a printed frame that names a function."
  (let ((text (printed-frame raw 200)))
    (loop for start = 0 then (1+ end)
          for end = (position-if (lambda (character) (find character " ()<>")) text :start start)
          do (multiple-value-bind (name prefix)
                 (ignore-errors (tokenize-symbol-thoroughly (subseq text start end)))
               (let* ((package (if prefix (find-package (copy-seq prefix)) *package*))
                      (symbol (and name package (find-symbol (copy-seq name) package))))
                 (when (and symbol (fboundp symbol))
                   (return symbol))))
          while end
          finally (return text))))

(defun probe-frame-p (frame)
  "True for the frame in which a probe stops. It matters only until the call has begun."
  (typep (frame-name frame) '(cons (eql :probe))))

(defun stack-frames ()
  "The frames to show, as a vector, and the Lisp's own frame that the first of them called."
  (let* ((frames (loop with users = nil
                       for raw in (raw-frames)
                       for index from 0
                       for name = (or (frame-function-name raw) (name-in-printed-frame raw))
                       until (eq name 'attempt)
                       for owner = (or (convention :owner name) (name-owner name))
                       for frame = (make-frame index raw name owner)
                       unless (or (eq owner :hidden) (and users (probe-frame-p frame)))
                         collect frame
                       do (setf users (or users (eq owner :user)))))
         (first (position :user frames :key #'frame-owner))
         ;; The frame in which the stack ran out is half made, and its locals are garbage.
         (first (or (and first *short-of-stack*
                         (position :user frames :key #'frame-owner :start (1+ first)))
                    first))
         (last (position :user frames :key #'frame-owner :from-end t)))
    (if first
        (values (coerce (subseq frames first (1+ last)) 'vector)
                (and (plusp first) (not *short-of-stack*) (nth (1- first) frames)))
        ;; That half-made frame may be one of the Lisp's own, behind the few that signal the error.
        (coerce (if *short-of-stack* (nthcdr 8 frames) frames) 'vector))))

(defun plain-frame-name (name)
  "NAME, a frame's. A local function that one of the Lisp's macros made goes by the one around it."
  (let ((outer (and (consp name) (second (member :in name)))))
    (if (and outer (not (stringp outer)) (typep (second name) '(or string symbol))
             (second name) (not (eq (name-owner (second name)) :user)))
        outer
        name)))

(defun frame-call-text (frame limit)
  (let* ((form (ignore-errors (frame-call-form (frame-raw frame))))
         (shown (and form (convention :call (first form) (rest form))))
         (call (or shown form)))
    (if call
        (let ((text (format nil "(~a~{ ~a~})"
                            (if shown (first call) (brief (first call)))
                            (loop for argument in (rest call)
                                  repeat 12
                                  collect (brief argument (floor limit 2))))))
          (if (> (length text) limit) (format nil "~a...)" (subseq text 0 limit)) text))
        (printed-frame (frame-raw frame) limit))))

(defun form-text (form limit)
  "FORM, a macro's expansion, with its operator as the user wrote it."
  (let ((name (and (consp form) (consp (rest form)) (convention :name (first form)))))
    (if name
        (format nil "(~a ~a" name (subseq (brief (rest form) limit) 1))
        (brief form limit))))

(defun frame-place (frame)
  (when (and (eq (frame-owner frame) :user) (not (probe-frame-p frame)))
    (or (first (places (lambda ()
                         (let ((location (ignore-errors
                                          (frame-source-location (frame-index frame))))
                               (name (frame-name frame)))
                           (list (list (or (convention :location name location) location)
                                       name (source-date (frame-raw frame))))))))
        (let ((form (frame-source-form (frame-raw frame))))
          (and form (list :source (form-text form 100)))))))

(defun location-place (location name)
  "The place of a FRAME-LOCATION in the function NAME, if that came from a file."
  (destructuring-bind (&optional finder file date)
      (and location (ignore-errors (location-source location)))
    (and file
         (first (places (lambda () (list (list (ignore-errors (funcall finder)) name date))))))))

(defun frame-record (frames number limit)
  (let ((frame (aref frames number)))
    (list :number number :call (frame-call-text frame limit) :place (frame-place frame))))

(defun repeats-after (frames number)
  "How many frames right after frame NUMBER are of the same function."
  (- (or (position (frame-name (aref frames number)) frames
                   :start number :key #'frame-name :test-not #'equal)
         (length frames))
     number 1))

(defun backtrace-record (frames start count)
  "Up to COUNT of FRAMES from START. A deep recursion counts as its first two frames."
  (list :depth (length frames)
        :frames (loop with number = start
                      repeat count
                      while (< number (length frames))
                      collect (let* ((repeats (if (> number start)
                                                  (1- (repeats-after frames (1- number)))
                                                  0))
                                     (folded (if (> repeats 3) repeats 0)))
                                (prog1 (list* :folded folded (frame-record frames number 140))
                                  (incf number (1+ folded)))))))

(defun frame-variables (frame)
  "FRAME's locals, as (symbol . value). Several called X are told apart as X, X#1, X#2."
  (loop for local in (ignore-errors (raw-locals (frame-raw frame) (frame-index frame)))
        for name = (getf local :name)
        for duplicates = (count name seen)
        when (and (symbolp name) (symbol-package name) (not (convention :internal name)))
          collect name into seen
          and collect (cons (if (zerop duplicates)
                                name
                                (make-symbol (format nil "~a#~d" (symbol-name name) duplicates)))
                            (getf local :value))
                into variables
        finally (return variables)))

(defun locals-record (frame count limit)
  (let ((variables (frame-variables frame)))
    (list :locals (loop for (name . value) in variables
                        repeat count
                        collect (list :name (symbol-name name) :value (brief value limit)))
          :more-locals (max 0 (- (length variables) count)))))

(defun localize (form variables)
  "Replace each symbol in FORM by the one of VARIABLES that has the same name, if any.
So the agent can write a library's local without its package."
  (let ((names (mapcar #'car variables)))
    (labels ((walk (item)
               (typecase item
                 (keyword item)
                 (symbol (or (find item names) (find item names :test #'string=) item))
                 (cons (cons (walk (car item)) (walk (cdr item))))
                 (t item))))
      (if (plain-p form) (walk form) form))))

(defun bind-duplicates (form variables)
  "Wrap FORM in bindings for the locals that share a name, which the Lisp cannot tell apart."
  (let ((copies (loop for (name . value) in variables
                      when (or (null (symbol-package name))
                               (assoc (format nil "~a#1" (symbol-name name)) variables
                                      :test #'string=))
                        collect `(,name ',value))))
    (if copies
        `(let ,copies (declare (ignorable ,@(mapcar #'first copies))) ,form)
        form)))

(defun frame-package (frame)
  "The package of the user's function, method or class that FRAME is named after, or NIL."
  (labels ((walk (item)
             (typecase item
               (symbol (and (eq (symbol-owner item) :user) (not (convention :internal item))
                            (symbol-package item)))
               (cons (or (walk (car item)) (walk (cdr item)))))))
    (let ((name (frame-name frame)))
      (walk (or (and (consp name) (member :in name)) name)))))

(defun resolve-names (form package)
  "Replace each undefined symbol in FORM by PACKAGE's symbol of that name, if that is defined.
So the agent can write names as the frame's source does. Quoted data stays as it is."
  (labels ((walk (item)
             (typecase item
               (symbol (let ((other (and (eq (symbol-package item) *package*)
                                         (not (defined-p item))
                                         (find-symbol (symbol-name item) package))))
                         (if (and other (defined-p other)) other item)))
               ((cons (eql quote)) item)
               (cons (cons (walk (car item)) (walk (cdr item))))
               (t item))))
    ;; A definition is journalled as text, which must mean the same when it is replayed.
    (if (and package (plain-p form) (not (definition-label form))) (walk form) form)))
