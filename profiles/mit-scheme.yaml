format: 1
description: MIT/GNU Scheme, through its own REPL
transport: stdio
dialect: scheme

launch:
  command: [mit-scheme, --quiet, --batch-mode]
  install:
    apt: mit-scheme
    brew: mit-scheme

capabilities: [debugger, frame-eval, interrupt, input]

patterns:
  prompt: '{mark} level 0>'
  debugger: '{mark} level (?P<level>[1-9]\d*)>'
  input: '{mark} input>'
  value: '{mark} value '
  done: '{mark} done (?P<package>.*)\n'
  error: '{mark} error (?P<type>.*)\n'
  restart: '^{mark} restart (?P<number>\d+) (?P<name>\S+) (?P<description>.*)'
  frame: '^{mark} frame (?P<call>.*)'
  banner: '{mark} lisp (?P<lisp>.*)'
  definition: '\((define[\w*-]*)\s+\(*([^\s()]+)|\((load|import|use-modules|add-to-load-path)\s++(.*)\)'

repl:
  evaluate: (bridge-repl 'evaluate {code} '())
  frame_eval: (bridge-repl 'evaluate {code} {frame})
  input: '{text}'
  abort: (bridge-repl 'leave)
  restart: (bridge-repl 'restart {number})
  restart_with: (bridge-repl 'restart {number} {code})
  backtrace: (bridge-repl 'backtrace 1000)
  setup: |
    (define bridge-repl
      (let ((console (current-output-port))
            (thread (current-thread))
            (top (nearest-repl/environment))
            (level (make-unsettable-parameter 0))
            (restarts (make-unsettable-parameter '()))
            (outer-restarts (make-unsettable-parameter '()))
            (frames (make-unsettable-parameter '()))
            (leave (make-unsettable-parameter #f))
            (interruptible (make-unsettable-parameter #f)))

        (define (say . parts)
          (for-each (lambda (part) (display part console)) (cons "{mark} " parts))
          (flush-output console))

        ;; The code's standard input. It asks for a string whenever it has run dry.
        (define (asking-port)
          (define given (open-input-string ""))
          (define (filled)
            (if (eof-object? (peek-char given))
                (begin (say "input>") (set! given (open-input-string (read console)))))
            given)
          (make-textual-port
           (make-textual-port-type
            `((read-char ,(lambda (port) (read-char (filled))))
              (peek-char ,(lambda (port) (peek-char (filled))))
              (unread-char ,(lambda (port char) (unread-char char given)))
              (char-ready? ,(lambda (port) #t)))
            #f)
           #f))

        ;; Each is an expression that was being evaluated, and its environment.
        (define (subproblems continuation)
          (let loop ((frame (continuation/first-subproblem continuation)) (room 1000))
            (if (and frame (> room 0))
                (receive (expression environment inner) (stack-frame/debugging-info frame)
                  (define (rest) (loop (stack-frame/next-subproblem frame) (- room 1)))
                  (cond ((or (not (environment? environment))
                             (debugging-info/undefined-expression? expression)
                             (debugging-info/compiled-code? expression))
                         (rest))
                        ((environment-bound? environment 'outer-restarts) '())
                        (else (cons (cons expression environment) (rest)))))
                '())))

        (define (say-frames count)
          (for-each (lambda (frame)
                      (say "frame " (cdr (write-to-string (unsyntax (car frame)) 200)) "\n"))
                    (list-head (frames) (min count (length (frames))))))

        (define (serve)
          (say "level " (level) ">")
          (let ((command (read console)))
            (if (eof-object? command) (%exit 0) (eval command top)))
          (serve))

        (define (stop type message continuation)
          (parameterize ((level (+ (level) 1))
                         (interruptible #f)
                         (restarts (lset-difference eq? (bound-restarts) (outer-restarts)))
                         (frames (subproblems continuation)))
            (say "error " type "\n" message "\n")
            (for-each (lambda (restart number)
                        (say "restart " number " " (restart/name restart) " ")
                        (write-restart-report restart console)
                        (newline console))
                      (restarts) (iota (length (restarts))))
            (say-frames 6)
            (serve)))

        (define (on-error object)
          (call/cc
           (lambda (here)
             (if (condition? object)
                 (stop (cadr (burst-string (write-to-string (condition/type object)) #\" #f))
                       (condition/report-string object)
                       (condition/continuation object))
                 (stop "raise" (write-to-string object) here)))))

        (define (guarded thunk)
          (parameterize ((interruptible #t)) (with-exception-handler on-error thunk)))

        (define (evaluate code frame)
          (define environment
            (if (or (null? frame) (null? (frames))) top (cdr (list-ref (frames) frame))))
          (call/cc
           (lambda (abandon)
             (parameterize ((leave abandon)
                            (current-input-port (asking-port))
                            (outer-restarts (if (null? frame) (bound-restarts) (outer-restarts))))
               (with-restart 'abort "Abandon this evaluation." (lambda () (abandon #f)) values
                 (lambda ()
                   (guarded
                    (lambda ()
                      (receive results (eval (read (open-input-string code)) environment)
                        (for-each (lambda (value) (say "value " (write-to-string value) "\n"))
                                  (delq unspecific results))
                        (say "done \n"))))))))))

        (define (take-restart number . code)
          (let ((restart (list-ref (restarts) number)))
            (guarded
             (lambda ()
               (if (pair? code)
                   (invoke-restart restart (eval (read (open-input-string (car code))) top))
                   (invoke-restart restart))))))

        (define (on-interrupt . ignored)
          (if (interruptible)
              (call/cc
               (lambda (here)
                 (with-restart 'continue "Go on from the interrupt." (lambda () (here #f)) values
                   (lambda ()
                     (with-interrupt-mask interrupt-mask/all
                       (lambda (mask) (stop "interrupt" "Interrupted." here)))))))))

        (lambda (name . arguments)
          (case name
            ((evaluate) (apply evaluate arguments))
            ((restart) (apply take-restart arguments))
            ((backtrace) (apply say-frames arguments))
            ((leave) ((leave) #f))
            ((start)
             (port/set-coding console 'utf-8)
             (vector-set! (access keyboard-interrupt-vector
                                  (->environment '(runtime interrupt-handler)))
                          (char->integer #\G)
                          (lambda ignored (signal-thread-event thread on-interrupt)))
             (say "lisp MIT/GNU Scheme " (get-subsystem-version-string "Release") "\n")
             (serve))))))
    (bridge-repl 'start)

notes: >-
  This is MIT Scheme's own REPL, which does one thing at a time. Give a restart that needs a value
  its code. A frame is a subproblem: an expression whose value is awaited.
  Recursion that exhausts memory aborts the job, with no error.
