format: 1
description: SBCL through its own REPL, with no need of SWANK
transport: stdio

launch:
  command: [sbcl, --noinform, --disable-ldb]
  install:
    apt: sbcl
    brew: sbcl

package: COMMON-LISP-USER
capabilities: [debugger, frame-eval, interrupt, input]

patterns:
  prompt: '{mark} level 0>'
  debugger: '{mark} level (?P<level>[1-9]\d*)>'
  input: '{mark} input>'
  value: '{mark} value '
  done: '{mark} done (?P<package>.*)\n'
  error: '{mark} error (?:(?P<code>unknown-package)|(?P<type>.*))\n'
  restart: '^{mark} restart (?P<number>\d+) (?P<name>\S+) (?P<description>.*)'
  frame: '^{mark} frame (?P<call>.*)'
  banner: '{mark} lisp (?P<lisp>.*)'
  definition: '(?i)\((def[\w-]+|declaim|require|load|(?:asdf:)?load-system|ql:quickload|use-package)\s+(\(setf\s[^)]*\)|\(?[^\s()]+)'

repl:
  evaluate: (bridge-repl::evaluate {code} {package})
  frame_eval: (bridge-repl::evaluate {code} {package} {frame})
  input: '{text}'
  abort: (cl:throw 'bridge-repl::leave cl:nil)
  restart: (bridge-repl::take-restart {number} {package})
  restart_with: (bridge-repl::take-restart {number} {package} {code})
  backtrace: (bridge-repl::say-frames 1000)
  setup: |
    (defpackage :bridge-repl (:use :cl :sb-gray))
    (in-package :bridge-repl)

    (defvar *level* 0)
    (defvar *restarts* '())
    (defvar *frames* '())
    (defvar *outer-restarts* '())
    (defvar *interruptible* nil)
    (defvar *history* (list nil nil nil))

    (defun say (control &rest arguments)
      (let ((line (format nil "{mark} ~?" control arguments)))
        (write-string line sb-sys:*stdout*)
        (finish-output sb-sys:*stdout*)))

    (defun brief (control object)
      (let ((*print-circle* t) (*print-length* 10) (*print-level* 4)
            (*print-pretty* nil) (*print-readably* nil))
        (or (ignore-errors (format nil control object)) "#<unprintable>")))

    (defun one-line (text)
      (substitute #\Space #\Newline (subseq text 0 (min 400 (length text)))))

    ;; The code's standard input. It asks for a string whenever it has run dry.
    (defclass asking-stream (fundamental-character-input-stream)
      ((text :initform "") (index :initform 0)))

    (defmethod stream-read-char ((stream asking-stream))
      (with-slots (text index) stream
        (when (= index (length text))
          (finish-output *error-output*)
          (say "input>")
          (setf text (with-standard-io-syntax (read sb-sys:*stdin*)) index 0))
        (if (string= text "") :eof (char text (1- (incf index))))))

    (defmethod stream-unread-char ((stream asking-stream) character)
      (decf (slot-value stream 'index))
      nil)

    (defmethod stream-line-column ((stream asking-stream))
      (sb-kernel:charpos sb-sys:*stdout*))

    (defmethod stream-listen ((stream asking-stream))
      (with-slots (text index) stream (< index (length text))))

    (defun user-frames ()
      (flet ((name (frame) (sb-di:debug-fun-name (sb-di:frame-debug-fun frame))))
        (loop with hint = sb-debug:*stack-top-hint*
              for frame = (if (sb-di:frame-p hint) hint (sb-di:top-frame))
                then (sb-di:frame-down frame)
              repeat 1000
              while (and frame (not (eq (name frame) 'evaluate)))
              unless (member (name frame) '(sb-int:simple-eval-in-lexenv eval error))
                collect frame)))

    (defun frame-call (frame)
      (multiple-value-bind (name arguments) (sb-debug::frame-call frame)
        (cons name arguments)))

    (defun say-frames (count)
      (loop for frame in *frames*
            repeat count
            do (say "frame ~a~%" (one-line (brief "~s" (frame-call frame))))))

    (defun debugger (condition hook)
      (unless (sb-thread:main-thread-p)
        (format *error-output* "~&A thread ended with an error: ~a~%" (brief "~a" condition))
        (sb-thread:abort-thread))
      (let ((*level* (1+ *level*))
            (*restarts* (remove-if (lambda (one) (member one *outer-restarts*))
                                   (compute-restarts condition)))
            (*frames* (user-frames))
            (*interruptible* nil)
            (sb-ext:*invoke-debugger-hook* hook))
        (finish-output *error-output*)
        (say "error ~a~%~a~%" (type-of condition) (brief "~a" condition))
        (loop for restart in *restarts*
              for number from 0
              do (say "restart ~d ~a ~a~%"
                      number (restart-name restart) (one-line (brief "~a" restart))))
        (say-frames 6)
        ;; SBCL's own debugger loop would take an atom for a command, and rebinds the printer.
        (sb-sys:with-interrupts
          (loop (say "level ~d>" *level*)
                (eval (with-standard-io-syntax (read sb-sys:*stdin*)))))))

    (defun take-restart (number package &optional code)
      (let ((restart (nth number *restarts*))
            (*package* (or (find-package package) *package*))
            (*interruptible* t))
        (if code
            (invoke-restart restart (eval (read-from-string code)))
            (invoke-restart-interactively restart))))

    (defun say-values (values)
      (let ((*print-circle* t))
        (dolist (value values)
          (say "value ~s~%" value))))

    (defun evaluate (code package &optional frame)
      (let* ((found (or (find-package package) (find-package (string-upcase package))))
             (*package* (or found *package*))
             (*outer-restarts* (if frame *outer-restarts* (compute-restarts)))
             (sb-kernel:*handler-clusters* sb-kernel::**initial-handler-clusters**)
             (sb-kernel::*current-error-depth* 0)
             (sb-debug:*stack-top-hint* nil)
             (*standard-input* (make-instance 'asking-stream))
             (*query-io* (make-two-way-stream *standard-input* sb-sys:*stdout*))
             (*terminal-io* *query-io*))
        (setf (values * ** ***) (values-list *history*))
        (if (not found)
            (say "error unknown-package~%There is no package ~a.~%" package)
            (catch 'leave
              (with-simple-restart (abort "Abandon this evaluation.")
                (let* ((*interruptible* t)
                       (form (read-from-string code nil '(values)))
                       (values (multiple-value-list
                                (if (and frame (nth frame *frames*))
                                    (sb-di:eval-in-frame (nth frame *frames*) form)
                                    (eval form)))))
                  (finish-output *error-output*)
                  (when values (setf *history* (list (first values) * **)))
                  (say-values values)
                  (say "done ~a~%" (package-name *package*))))))
        (values)))

    (defun interrupt (signal info context)
      (declare (ignore signal info context))
      (sb-thread:interrupt-thread
       (sb-thread:main-thread)
       (lambda ()
         (when *interruptible*
           (sb-sys:with-interrupts
             (with-simple-restart (continue "Go on from the interrupt.")
               (let ((sb-debug:*stack-top-hint* (sb-kernel::find-interrupted-frame)))
                 (invoke-debugger
                  (make-condition 'simple-condition :format-control "Interrupted.")))))))))

    (progn
      (say "lisp SBCL ~a~%" (lisp-implementation-version))
      (proclaim '(optimize (debug 3)))
      (sb-sys:enable-interrupt sb-unix:sigint #'interrupt)
      (setf sb-ext:*invoke-debugger-hook* 'debugger
            sb-int:*repl-prompt-fun* (lambda (stream) (finish-output stream) (say "level 0>"))
            sb-int:*repl-read-form-fun*
            (lambda (in out)
              (declare (ignore out))
              (with-standard-io-syntax (read in nil '(sb-ext:exit)))))
      (in-package :cl-user))

notes: >-
  This is SBCL's own REPL, which does one thing at a time. It has no inspector or xref:
  evaluate (describe ...), (macroexpand-1 ...) or (apropos ...) instead.
