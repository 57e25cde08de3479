description: SBCL through its own REPL, with no need of SWANK
transport: stdio
dialect: common-lisp
launch:
  command:
  - sbcl
  - --noinform
  - --disable-ldb
  env: {}
  timeout: 180.0
  install:
    apt: sbcl
    brew: sbcl
container:
  pull: always
  env: {}
  mounts: []
  cap_add: []
  read_only: false
  timeout: 180.0
host: 127.0.0.1
package: COMMON-LISP-USER
patterns:
  prompt: '{mark} level 0>'
  debugger: '{mark} level (?P<level>[1-9]\d*)>'
  input: '{mark} input>'
  value: '{mark} value '
  done: '{mark} done (?P<package>.*)\n'
  error: '{mark} error (?:(?P<code>unknown-package)|(?P<type>.*))\n'
  restart: ^{mark} restart (?P<number>\d+) (?P<name>\S+) (?P<description>.*)
  frame: ^{mark} frame (?P<call>.*)
  banner: '{mark} lisp (?P<lisp>.*)'
  definition: (?i)\((def[\w-]+|declaim|require|load|(?:asdf:)?load-system|ql:quickload|use-package)\s+(\(setf\s[^)]*\)|\(?[^\s()]+)
repl:
  setup: "(defpackage :bridge-repl (:use :cl :sb-gray))\n(in-package :bridge-repl)\n\
    \n(defvar *level* 0)\n(defvar *restarts* '())\n(defvar *frames* '())\n(defvar\
    \ *outer-restarts* '())\n(defvar *interruptible* nil)\n(defvar *history* (list\
    \ nil nil nil))\n\n(defun say (control &rest arguments)\n  (let ((line (format\
    \ nil \"{mark} ~?\" control arguments)))\n    (write-string line sb-sys:*stdout*)\n\
    \    (finish-output sb-sys:*stdout*)))\n\n(defun brief (control object)\n  (let\
    \ ((*print-circle* t) (*print-length* 10) (*print-level* 4)\n        (*print-pretty*\
    \ nil) (*print-readably* nil))\n    (or (ignore-errors (format nil control object))\
    \ \"#<unprintable>\")))\n\n(defun one-line (text)\n  (substitute #\\Space #\\\
    Newline (subseq text 0 (min 400 (length text)))))\n\n;; The code's standard input.\
    \ It asks for a string whenever it has run dry.\n(defclass asking-stream (fundamental-character-input-stream)\n\
    \  ((text :initform \"\") (index :initform 0)))\n\n(defmethod stream-read-char\
    \ ((stream asking-stream))\n  (with-slots (text index) stream\n    (when (= index\
    \ (length text))\n      (finish-output *error-output*)\n      (say \"input>\"\
    )\n      (setf text (with-standard-io-syntax (read sb-sys:*stdin*)) index 0))\n\
    \    (if (string= text \"\") :eof (char text (1- (incf index))))))\n\n(defmethod\
    \ stream-unread-char ((stream asking-stream) character)\n  (decf (slot-value stream\
    \ 'index))\n  nil)\n\n(defmethod stream-line-column ((stream asking-stream))\n\
    \  (sb-kernel:charpos sb-sys:*stdout*))\n\n(defmethod stream-listen ((stream asking-stream))\n\
    \  (with-slots (text index) stream (< index (length text))))\n\n(defun user-frames\
    \ ()\n  (flet ((name (frame) (sb-di:debug-fun-name (sb-di:frame-debug-fun frame))))\n\
    \    (loop with hint = sb-debug:*stack-top-hint*\n          for frame = (if (sb-di:frame-p\
    \ hint) hint (sb-di:top-frame))\n            then (sb-di:frame-down frame)\n \
    \         repeat 1000\n          while (and frame (not (eq (name frame) 'evaluate)))\n\
    \          unless (member (name frame) '(sb-int:simple-eval-in-lexenv eval error))\n\
    \            collect frame)))\n\n(defun frame-call (frame)\n  (multiple-value-bind\
    \ (name arguments) (sb-debug::frame-call frame)\n    (cons name arguments)))\n\
    \n(defun say-frames (count)\n  (loop for frame in *frames*\n        repeat count\n\
    \        do (say \"frame ~a~%\" (one-line (brief \"~s\" (frame-call frame))))))\n\
    \n(defun debugger (condition hook)\n  (unless (sb-thread:main-thread-p)\n    (format\
    \ *error-output* \"~&A thread ended with an error: ~a~%\" (brief \"~a\" condition))\n\
    \    (sb-thread:abort-thread))\n  (let ((*level* (1+ *level*))\n        (*restarts*\
    \ (remove-if (lambda (one) (member one *outer-restarts*))\n                  \
    \             (compute-restarts condition)))\n        (*frames* (user-frames))\n\
    \        (*interruptible* nil)\n        (sb-ext:*invoke-debugger-hook* hook))\n\
    \    (finish-output *error-output*)\n    (say \"error ~a~%~a~%\" (type-of condition)\
    \ (brief \"~a\" condition))\n    (loop for restart in *restarts*\n          for\
    \ number from 0\n          do (say \"restart ~d ~a ~a~%\"\n                  number\
    \ (restart-name restart) (one-line (brief \"~a\" restart))))\n    (say-frames\
    \ 6)\n    ;; SBCL's own debugger loop would take an atom for a command, and rebinds\
    \ the printer.\n    (sb-sys:with-interrupts\n      (loop (say \"level ~d>\" *level*)\n\
    \            (eval (with-standard-io-syntax (read sb-sys:*stdin*)))))))\n\n(defun\
    \ take-restart (number package &optional code)\n  (let ((restart (nth number *restarts*))\n\
    \        (*package* (or (find-package package) *package*))\n        (*interruptible*\
    \ t))\n    (if code\n        (invoke-restart restart (eval (read-from-string code)))\n\
    \        (invoke-restart-interactively restart))))\n\n(defun say-values (values)\n\
    \  (let ((*print-circle* t))\n    (dolist (value values)\n      (say \"value ~s~%\"\
    \ value))))\n\n(defun evaluate (code package &optional frame)\n  (let* ((found\
    \ (or (find-package package) (find-package (string-upcase package))))\n      \
    \   (*package* (or found *package*))\n         (*outer-restarts* (if frame *outer-restarts*\
    \ (compute-restarts)))\n         (sb-kernel:*handler-clusters* sb-kernel::**initial-handler-clusters**)\n\
    \         (sb-kernel::*current-error-depth* 0)\n         (sb-debug:*stack-top-hint*\
    \ nil)\n         (*standard-input* (make-instance 'asking-stream))\n         (*query-io*\
    \ (make-two-way-stream *standard-input* sb-sys:*stdout*))\n         (*terminal-io*\
    \ *query-io*))\n    (setf (values * ** ***) (values-list *history*))\n    (if\
    \ (not found)\n        (say \"error unknown-package~%There is no package ~a.~%\"\
    \ package)\n        (catch 'leave\n          (with-simple-restart (abort \"Abandon\
    \ this evaluation.\")\n            (let* ((*interruptible* t)\n              \
    \     (form (read-from-string code nil '(values)))\n                   (values\
    \ (multiple-value-list\n                            (if (and frame (nth frame\
    \ *frames*))\n                                (sb-di:eval-in-frame (nth frame\
    \ *frames*) form)\n                                (eval form)))))\n         \
    \     (finish-output *error-output*)\n              (when values (setf *history*\
    \ (list (first values) * **)))\n              (say-values values)\n          \
    \    (say \"done ~a~%\" (package-name *package*))))))\n    (values)))\n\n(defun\
    \ interrupt (signal info context)\n  (declare (ignore signal info context))\n\
    \  (sb-thread:interrupt-thread\n   (sb-thread:main-thread)\n   (lambda ()\n  \
    \   (when *interruptible*\n       (sb-sys:with-interrupts\n         (with-simple-restart\
    \ (continue \"Go on from the interrupt.\")\n           (let ((sb-debug:*stack-top-hint*\
    \ (sb-kernel::find-interrupted-frame)))\n             (invoke-debugger\n     \
    \         (make-condition 'simple-condition :format-control \"Interrupted.\")))))))))\n\
    \n(progn\n  (say \"lisp SBCL ~a~%\" (lisp-implementation-version))\n  (proclaim\
    \ '(optimize (debug 3)))\n  (sb-sys:enable-interrupt sb-unix:sigint #'interrupt)\n\
    \  (setf sb-ext:*invoke-debugger-hook* 'debugger\n        sb-int:*repl-prompt-fun*\
    \ (lambda (stream) (finish-output stream) (say \"level 0>\"))\n        sb-int:*repl-read-form-fun*\n\
    \        (lambda (in out)\n          (declare (ignore out))\n          (with-standard-io-syntax\
    \ (read in nil '(sb-ext:exit)))))\n  (in-package :cl-user))"
  evaluate: (bridge-repl::evaluate {code} {package})
  input: '{text}'
  abort: (cl:throw 'bridge-repl::leave cl:nil)
  restart: (bridge-repl::take-restart {number} {package})
  restart_with: (bridge-repl::take-restart {number} {package} {code})
  backtrace: (bridge-repl::say-frames 1000)
  frame_eval: (bridge-repl::evaluate {code} {package} {frame})
  first_level: 1
capabilities:
- debugger
- frame-eval
- interrupt
- input
notes: 'This is SBCL''s own REPL, which does one thing at a time. It has no inspector
  or xref: evaluate (describe ...), (macroexpand-1 ...) or (apropos ...) instead.'
