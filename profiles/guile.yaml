format: 1
description: GNU Guile, through its own REPL
transport: stdio
dialect: scheme

launch:
  command: [guile, -q, --no-auto-compile]
  install:
    apt: guile-3.0
    brew: guile

capabilities: [debugger, frame-eval, interrupt, input]

patterns:
  prompt: '{mark} level 0>'
  debugger: '{mark} level (?P<level>[1-9]\d*)>'
  input: '{mark} input>'
  value: '{mark} value '
  done: '{mark} done (?P<package>.*)\n'
  error: '{mark} error (?P<type>.*)\n'
  frame: '^{mark} frame (?P<call>.*)'
  banner: '^GNU Guile \S+'
  definition: '\((define[\w*-]*)\s+\(*([^\s()]+)|\((load|import|use-modules|add-to-load-path)\s++(.*)\)'

repl:
  evaluate: '((@@ (bridge-repl) evaluate) {code} #f)'
  frame_eval: ((@@ (bridge-repl) evaluate) {code} {frame})
  input: '{text}'
  abort: ',q'
  backtrace: ((@@ (bridge-repl) say-frames) ((@@ (bridge-repl) stopped-frames)) 1000)
  setup: |
    (define-module (bridge-repl)
      #:use-module (ice-9 binary-ports) #:use-module (rnrs bytevectors) #:use-module (srfi srfi-1)
      #:use-module (system base compile) #:use-module (system repl common)
      #:use-module (system repl debug) #:use-module (system vm frame)
      #:use-module (system vm loader))

    (define in (current-input-port))
    (define out (current-output-port))
    (define interruptible (make-parameter #f))

    (define (say . parts)
      (force-output (current-error-port))
      (for-each (lambda (part) (display part out)) (cons "{mark} " parts))
      (force-output out))

    ;; The code's standard input. It asks for a string whenever it has run dry.
    (define (asking-port)
      (define given (open-input-string ""))
      (define (read! bytes start count)
        (when (eof-object? (lookahead-u8 given))
          (say "input>")
          (while (or (not (char-ready? in)) (and (char-whitespace? (peek-char in)) (read-char in)))
            (usleep 10000))
          (set! given (open-bytevector-input-port (string->utf8 (read in)))))
        (let ((got (get-bytevector-n! given bytes start count)))
          (if (eof-object? got) 0 got)))
      (let ((port (make-custom-binary-input-port "stdin" read! #f #f #f)))
        (set-port-encoding! port "UTF-8")
        port))

    ;; The frames below the one that raised the error, down to our own.
    (define (user-frames frames)
      (define (named . names) (lambda (frame) (memq (frame-procedure-name frame) names)))
      (remove (named 'raise-exception 'error 'scm-error 'throw)
              (take-while (negate (named 'with-exception-handler))
                          (or (find-tail (named 'raise-exception) frames) frames))))

    (define (stopped-frames)
      (let ((debug (repl-debug (car (fluid-ref *repl-stack*)))))
        (user-frames (vector->list (debug-frames debug)))))

    (define (say-frames frames count)
      (for-each (lambda (frame index)
                  (let ((call (call-with-output-string
                               (lambda (port)
                                 ((@ (ice-9 pretty-print) truncated-print)
                                  (frame-call-representation frame) port #:width 200)))))
                    (say "frame " call "\n")))
                frames (iota (min count (length frames)))))

    (define (say-error exception)
      (let ((kind (exception-kind exception))
            (stack (make-stack #t)))
        ;; In a nested REPL, (exit) would only leave that level, which is another job's.
        (when (eq? kind 'quit) (apply primitive-exit (filter integer? (exception-args exception))))
        (say "error " kind "\n")
        (print-exception out #f kind (exception-args exception))
        (say-frames (user-frames (unfold not identity frame-previous (stack-ref stack 0))) 6)
        (say "done \n"))
      (raise-exception exception #:continuable? #t))

    (define (frame-locals number)
      (let ((frames (stopped-frames)))
        (delete-duplicates
         (filter binding-name (if (null? frames) '() (frame-bindings (list-ref frames number))))
         (lambda (a b) (eq? (binding-name a) (binding-name b))))))

    (define (run form frame)
      (define (value-of form)
        ((load-thunk-from-memory
          (compile form #:env (current-module) #:to 'bytecode
                   #:optimization-level 1 #:warning-level 0))))
      (if frame
          (let ((locals (frame-locals frame)))
            (apply (value-of `(lambda ,(map binding-name locals) ,form)) (map binding-ref locals)))
          (value-of form)))

    (define (evaluate code frame)
      (with-exception-handler say-error
        (lambda ()
          (parameterize ((current-input-port (asking-port)) (interruptible #t))
            (call-with-values (lambda () (run (call-with-input-string code read) frame))
              (lambda results
                (for-each (lambda (value) (say "value " (object->string value) "\n"))
                          (remove unspecified? results))))
            (say "done \n")))))

    (let ()
      (set-port-encoding! in "UTF-8")
      (set-port-encoding! out "UTF-8")
      (setvbuf out 'line)
      (sigaction SIGINT
        (lambda (signal)
          (when (interruptible) (scm-error 'signal #f "User interrupt" '() (list signal)))))
      (let ((prompt (lambda (repl)
                      (interruptible #f)
                      (simple-format #f "{mark} level ~a>" (1- (length (fluid-ref *repl-stack*)))))))
        (repl-default-option-set! 'prompt prompt)
        (repl-option-set! (car (fluid-ref *repl-stack*)) 'prompt prompt))
      (set-current-module (resolve-module '(guile-user)))
      (values))

notes: >-
  This is Guile's own REPL, which does one thing at a time. An error opens a nested REPL, with
  frames but no restart that goes on. Code in a frame sees copies of the variables that are live.
