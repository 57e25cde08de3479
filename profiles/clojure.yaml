format: 1
description: Clojure, through clojure.main's REPL
transport: stdio
dialect: clojure

launch:
  command: [clojure, -r]
  install:
    apt: clojure
    brew: clojure

package: user
capabilities: [interrupt, input]

patterns:
  prompt: '{mark} ready>'
  input: '{mark} input>'
  value: '{mark} value '
  done: '{mark} done (?P<package>.*)\n'
  error: '{mark} error (?:(?P<code>unknown-package)|(?P<type>.*))\n'
  banner: '^Clojure \S+'
  definition: '\((def[\w-]*|ns)\s+(?:\^(?:\{[^{}]*\}|\S+)\s+)*([^\s()]+(?: :\S+)?)|\((require|use|import|in-ns|load-file)\s++(.*)\)'

repl:
  evaluate: '[{code} {package}]'
  input: '{text}'
  setup: |
    (let [in *in*
          out *out*
          running (atom nil)
          say (fn [& parts]
                (.flush *err*)
                (binding [*out* out] (print (apply str "{mark} " parts)) (flush)))
          ;; The code's standard input. It asks for a string whenever it has run dry.
          asking-reader
          (fn []
            (let [given (atom (java.io.StringReader. ""))
                  ask (fn []
                        (say "input>")
                        (while (or (not (.ready in))
                                   (let [c (.read in)] (or (= c 10) (.unread in c))))
                          (Thread/sleep 10))
                        (reset! given (java.io.StringReader. (read in))))]
              (clojure.lang.LineNumberingPushbackReader.
               (proxy [java.io.Reader] []
                 (close [])
                 (read [text start count]
                   (let [got (.read @given text start count)]
                     (if (neg? got) (.read (ask) text start count) got)))))))
          run (fn [code]
                (let [value (binding [*in* (asking-reader)]
                              (eval (read-string {:read-cond :allow :eof nil} code)))
                      text (pr-str value)]
                  (set! *3 *2) (set! *2 *1) (set! *1 value)
                  (say "value " text "\n")
                  (say "done " (ns-name *ns*) "\n")))
          say-error (fn [error]
                      (let [cause (clojure.main/root-cause error)]
                        (set! *e error)
                        (when-not (or (instance? ThreadDeath cause)
                                      (instance? InterruptedException cause))
                          (say "error " (.getName (class cause)) "\n"
                               (clojure.main/err->msg error)))))]
      (sun.misc.Signal/handle
       (sun.misc.Signal. "INT")
       (reify sun.misc.SignalHandler
         (handle [_ _]
           (locking running
             (when-let [thread @running]
               (try (.stop thread) (catch UnsupportedOperationException _ (.interrupt thread))))))))
      (loop []
        (say "ready>")
        (let [[code package] (read in false nil)]
          (when-not code (System/exit 0))
          (if-let [found (find-ns (symbol package))]
            (try (set! *ns* found)
                 (reset! running (Thread/currentThread))
                 (try (run code) (finally (locking running (reset! running nil))))
                 (catch Throwable error (say-error error)))
            (say "error unknown-package\nThere is no namespace " package ".\n")))
        (Thread/interrupted)
        (recur)))

notes: >-
  This is Clojure's own REPL, which does one thing at a time. It has no debugger: an error or an
  interrupt ends the evaluation, and *e holds the exception. A package is a namespace. From Java 20
  on, only code that sleeps or waits can be interrupted.
