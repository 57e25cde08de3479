format: 1
description: Racket, through its own REPL
transport: stdio
dialect: racket

launch:
  command: [racket, --no-init-file, -I, racket, --repl]
  install:
    apt: racket
    brew: minimal-racket

capabilities: [interrupt, input]

patterns:
  prompt: '{mark} ready>'
  input: '{mark} input>'
  value: '{mark} value '
  done: '{mark} done (?P<package>.*)\n'
  error: '{mark} error (?P<type>.*)\n'
  banner: 'Welcome to (?P<lisp>Racket v\S*\d)'
  definition: '\((define[\w*/-]*|struct|module)\s+\(*([^\s()]+)|\((require|load)\s++(.*)\)'

repl:
  evaluate: '{code}'
  input: '{text}'
  setup: |
    (let ([in (current-input-port)] [out (current-output-port)])
      (define (say control . arguments)
        (display (string-append "{mark} " (apply format control arguments)) out)
        (flush-output out))

      ;; The code's standard input. It asks for a string whenever it has run dry.
      (define (asking-port)
        (define given (open-input-string ""))
        (define (read! bytes)
          (when (eof-object? (peek-byte given))
            (say "input>")
            (set! given (open-input-string (parameterize-break #t (read in)))))
          (read-bytes-avail! bytes given))
        (make-input-port 'stdin read! #f void))

      (define (run code)
        (define form (read-syntax 'repl (open-input-string code)))
        (define interaction (datum->syntax #f (cons '#%top-interaction form)))
        (for ([value (call-with-values (lambda () (eval (namespace-syntax-introduce interaction)))
                                       list)]
              #:unless (void? value))
          (say "value ~v\n" value))
        (say "done \n"))

      (define (say-error raised)
        (if (exn? raised)
            (say "error ~a\n~a\n" (object-name raised) (exn-message raised))
            (say "error raise\n~e\n" raised)))

      (file-stream-buffer-mode out 'line)
      (parameterize-break #f
        (let serve ()
          (say "ready>")
          (define code (read in))
          (when (eof-object? code) (exit))
          ;; A break that came too late for its own code is not meant for this.
          (with-handlers ([exn:break? void]) (parameterize-break #t (sleep 0)))
          (with-handlers ([exn:break:terminate? (lambda (break) (exit))]
                          [exn:break? void]
                          [(lambda (raised) #t) say-error])
            (current-input-port (asking-port))
            (parameterize-break #t (call-with-continuation-prompt (lambda () (run code)))))
          (serve))))

notes: >-
  This is Racket's top level in the language racket, which does one thing at a time. It has no
  debugger: an error or an interrupt ends the evaluation. Use (require "file.rkt"), not #lang.
