format: 1
description: Chez Scheme, through its own REPL
transport: stdio
dialect: scheme

launch:
  # Debian's name for it. Homebrew calls it chez, and its own makefile scheme.
  command: [chezscheme, --quiet]
  install:
    apt: chezscheme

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
  abort: (bridge-repl 'restart 0)
  restart: (bridge-repl 'restart {number})
  backtrace: (bridge-repl 'backtrace 1000)
  setup: |
    (generate-inspector-information #f) ; Keeps our own frames out of backtraces.
    (define bridge-repl
      (let ([in (console-input-port)]
            [out (console-output-port)]
            [level (make-parameter 0)]
            [restarts (make-parameter '())]
            [frames (make-parameter '())]
            [leave (make-parameter #f)]
            [interruptible (make-parameter #f)])

        (define (say control . arguments)
          (display (format "{mark} ~?" control arguments) out)
          (flush-output-port out))

        ;; The code's standard input. It asks for a string whenever it has run dry.
        (define (asking-port)
          (define given (open-input-string ""))
          (define (read! text start count)
            (when (port-eof? given)
              (say "input>")
              (let wait ()
                (cond [(not (char-ready? in)) (sleep (make-time 'time-duration 10000000 0)) (wait)]
                      [(eqv? (peek-char in) #\newline) (read-char in) (wait)]))
              (set! given (open-input-string (read in))))
            (let ([got (get-string-n! given text start count)])
              (if (eof-object? got) 0 got)))
          (make-custom-textual-input-port "stdin" read! #f #f #f))

        (define (frames-of continuation)
          (let loop ([frame (inspect/object continuation)] [room 1000])
            (cond [(or (zero? room) (< (frame 'depth) 2)) '()]
                  [(equal? ((frame 'code) 'name) "serve") '()]
                  [(not (frame 'source)) (loop (frame 'link) (- room 1))]
                  [else (cons frame (loop (frame 'link) (- room 1)))])))

        (define (say-frames count)
          (parameterize ([print-length 8] [print-level 4])
            (for-each (lambda (frame)
                        (say "frame ~s~@[ in ~a~]~%"
                             ((frame 'source) 'value) ((frame 'code) 'name)))
                      (list-head (frames) (min count (length (frames)))))))

        (define (stop type message continuation resumable)
          (parameterize ([level (+ (level) 1)]
                         [interruptible #f]
                         [restarts (list (leave) continuation)]
                         [frames (frames-of continuation)])
            (say "error ~a~%~a~%" type message)
            (say "restart 0 abort Abandon this evaluation.~%")
            (when resumable (say "restart 1 continue Go on from here.~%"))
            (say-frames 6)
            (serve)))

        (define (serve)
          (say "level ~a>" (level))
          (let ([command (read in)])
            (if (eof-object? command) (exit) (interpret command)))
          (serve))

        (define (on-error object)
          (let ([message (with-output-to-string (lambda () (display-condition object)))])
            (if (warning? object)
                (fprintf out "~a~%" message)
                (call/cc (lambda (here) (stop "exception" message here #f))))))

        (define (on-interrupt . ignored)
          (when (interruptible)
            (call/cc (lambda (here) (stop "break" "Stopped." here #t)))))

        (define (run-code code frame)
          (let* ([form (read (open-input-string code))]
                 [results (call-with-values
                              (lambda ()
                                (if (or (null? frame) (null? (frames)))
                                    (eval form)
                                    ((list-ref (frames) frame) 'eval form)))
                            list)])
            (for-each (lambda (value) (say "value ~s~%" value)) (remq (void) results))
            (say "done ~%")))

        (define (evaluate code frame)
          (call/cc
           (lambda (abandon)
             (parameterize ([leave abandon] [interruptible #t] [current-input-port (asking-port)])
               (with-exception-handler on-error (lambda () (run-code code frame)))))))

        (lambda (name . arguments)
          (case name
            [(evaluate) (apply evaluate arguments)]
            [(restart) ((list-ref (restarts) (car arguments)) (void))]
            [(backtrace) (apply say-frames arguments)]
            [(start)
             (keyboard-interrupt-handler on-interrupt)
             (break-handler on-interrupt)
             (run-cp0 (lambda (cp0 form) form))
             (generate-inspector-information #t)
             (debug-level 3)
             (say "lisp ~a~%" (scheme-version))
             (serve)]))))
    (bridge-repl 'start)

notes: >-
  This is Chez Scheme's own REPL, which does one thing at a time. Code is compiled at debug-level 3.
  An exception can only be aborted; an interrupt or (break) can be continued.
