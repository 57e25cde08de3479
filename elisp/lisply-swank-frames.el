;;; lisply-swank-frames.el --- The frames of a stopped job  -*- lexical-binding: t; -*-

;;; Commentary:

;; Emacs records a frame for every special form.  An agent is shown only
;; the calls of functions, and the top-level form below them.  The scope
;; of each is the one from which the next call inwards was made.

;;; Code:

(require 'help)
(require 'lisply-swank-eval)

(cl-defstruct (lisply-swank--frame (:constructor lisply-swank--make-frame) (:copier nil))
  function arguments                    ; No function: ARGUMENTS is the top-level form.
  inner                                 ; Emacs's index of the next call inwards.
  doing)                                ; The innermost form that it is evaluating.

(defconst lisply-swank--base 'lisply-swank--stop
  "The function from whose innermost call frames are counted.")

(defun lisply-swank--own-p (function)
  "Return non-nil if FUNCTION names a part of this server."
  (and (symbolp function) (string-prefix-p "lisply-swank-" (symbol-name function))))

(defun lisply-swank--signaller-p (function)
  "Return non-nil if a frame of FUNCTION, on top, is of no interest."
  (or (memq function '(error user-error cl--assertion-failed debug))
      (lisply-swank--own-p function)
      (lisply-swank--primitive-p (if (symbolp function)
                                     (lisply-swank--definition function)
                                   function))))

(defun lisply-swank--calls (entry)
  "Return the frames between the innermost call of ENTRY and the agent's form."
  (cl-loop with inner and doing and calls
           for (evaluated function arguments) in (backtrace-frames lisply-swank--base)
           for index from 0
           do (cond ((not inner)
                     (when (and evaluated (eq function entry))
                       (setq inner index)))
                    ((not evaluated)
                     (unless doing (setq doing (cons function arguments))))
                    ((eq function 'lisply-swank--attempt) (cl-return nil))
                    ((eq function 'lisply-swank-run)
                     (let ((call (cl-member (cadr arguments) calls
                                            :key #'lisply-swank--frame-function)))
                       (when call
                         (setf (lisply-swank--frame-function (car call)) nil
                               (lisply-swank--frame-arguments (car call)) (car arguments)))
                       (cl-return (nreverse call))))
                    (t (push (lisply-swank--make-frame :function function :arguments arguments
                                                       :inner inner :doing doing)
                             calls)
                       (setq inner index doing nil)))))

(defun lisply-swank--stack (entry)
  "Return (CALLEE . FRAMES) for a stop that was entered through ENTRY.
CALLEE is the function of Emacs's own that the first frame called, if any."
  (let ((frames (lisply-swank--calls entry)) (callee nil))
    (while (and (cdr frames)
                (lisply-swank--signaller-p (lisply-swank--frame-function (car frames))))
      (let ((frame (pop frames)))
        (setq callee (and (not (lisply-swank--own-p (lisply-swank--frame-function frame))) frame))))
    (cons callee frames)))

(defun lisply-swank--scoped-p (frame)
  "Return non-nil if FRAME is interpreted, so that it has a scope to look into."
  (let ((function (lisply-swank--frame-function frame)))
    (or (null function)
        (lisply-swank--interpreted-p
         (if (symbolp function) (lisply-swank--definition function) function)))))

(defun lisply-swank--closure (frame &rest body)
  "Return a function to evaluate BODY in the scope of FRAME.
Evaluating by `backtrace-eval' itself would undo the debugger's bindings."
  (backtrace-eval `#'(lambda () ,@body) (lisply-swank--frame-inner frame) lisply-swank--base))

(defun lisply-swank--named-arguments (frame)
  "Return the arguments of FRAME as an alist."
  (let ((names (ignore-errors (help-function-arglist (lisply-swank--frame-function frame) t)))
        (values (lisply-swank--frame-arguments frame)))
    (cl-loop for (name next) on (and (listp names) (remq '&optional names))
             if (eq name '&rest) collect (cons next values) and do (setq values nil)
             until (eq name '&rest)
             collect (cons name (pop values)))))

(defun lisply-swank--environment (frame)
  "Return the lexical environment of FRAME, or nil if it has none to show."
  (when (lisply-swank--scoped-p frame)
    (let ((closure (lisply-swank--closure frame :closure-dont-trim-context nil)))
      (cond ((not (consp closure)) (aref closure 2))
            ((eq (car closure) 'closure) (cadr closure))))))

(defun lisply-swank--variables (frame)
  "Return the locals of FRAME as an alist, outermost first."
  (if-let* ((environment (lisply-swank--environment frame)))
      (cl-remove-duplicates (nreverse (cl-loop for binding in environment
                                               when (and (consp binding)
                                                         (intern-soft (car binding)))
                                               collect binding))
                            :key #'car)
    (and (lisply-swank--frame-function frame) (lisply-swank--named-arguments frame))))

(defun lisply-swank--evaluate-in-frame (frame form)
  "Return the value of FORM among the locals of FRAME."
  (if (lisply-swank--environment frame)
      (lisply-swank-run form (lisply-swank--closure frame form))
    (lisply-swank-run form #'eval form (append (lisply-swank--variables frame) '(t)))))


;;;; In words

(defun lisply-swank--call-text (frame limit)
  "Return the call that FRAME stands for, in LIMIT characters."
  (let ((function (lisply-swank--frame-function frame))
        (arguments (lisply-swank--frame-arguments frame)))
    (lisply-swank-brief (cond ((null function) arguments)
                              ((symbolp function) (cons function arguments))
                              (t `(funcall <lambda> ,@arguments)))
                        limit)))

(defun lisply-swank--frame-record (frames number limit)
  "Return the record of the frame in FRAMES with NUMBER, in LIMIT characters."
  (let* ((frame (nth number frames))
         (function (lisply-swank--frame-function frame))
         (doing (lisply-swank--frame-doing frame))
         (place (and function (symbolp function)
                     (ignore-errors (car (lisply-swank--places (list function) 'defun))))))
    (list :number number
          :call (lisply-swank--call-text frame limit)
          :place (if (and doing function)
                     (plist-put place :source (lisply-swank-brief doing limit))
                   place))))

(defun lisply-swank--backtrace-record (frames start count)
  "Return COUNT of FRAMES from number START on, with recursion folded."
  (list :depth (length frames)
        :frames (cl-loop with number = start
                         repeat count
                         for (frame . outer) = (nthcdr number frames)
                         while frame
                         for function = (lisply-swank--frame-function frame)
                         for same = (cl-loop for next in outer
                                             while (eq (lisply-swank--frame-function next) function)
                                             count t)
                         for folded = (if (> same 2) same 0)
                         collect `(:folded ,folded ,@(lisply-swank--frame-record frames number 200))
                         do (cl-incf number (1+ folded)))))

(defun lisply-swank--locals-record (frame count limit)
  "Return COUNT of the locals of FRAME, each in LIMIT characters."
  (let ((variables (lisply-swank--variables frame)))
    (list :locals (cl-loop for (name . value) in variables
                           repeat count
                           collect (list :name (format "%s" name)
                                         :value (lisply-swank-brief value limit)))
          :more-locals (max 0 (- (length variables) count)))))

(provide 'lisply-swank-frames)
;;; lisply-swank-frames.el ends here
