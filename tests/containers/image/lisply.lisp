;;;; What the test image runs before its REPL: SWANK, and a small Lisply HTTP server.
;;;;
;;;; It obeys the START_* and *_PORT variables. TEST_BEFORE holds a form to evaluate first.

(defpackage #:lisply
  (:use #:common-lisp #:sb-bsd-sockets)
  (:export #:start))

(in-package #:lisply)

;;; As much JSON as the protocol needs

(defun quoted (text)
  (with-output-to-string (out)
    (write-char #\" out)
    (loop for char across text
          do (if (or (find char "\"\\") (char< char #\Space))
                 (format out "\\u~4,'0x" (char-code char))
                 (write-char char out)))
    (write-char #\" out)))

(defun read-escape (in)
  (flet ((unit () (parse-integer (map-into (make-string 4) (lambda () (read-char in))) :radix 16)))
    (let ((char (read-char in)))
      (case char
        (#\n #\Newline) (#\t #\Tab) (#\r #\Return) (#\b #\Backspace) (#\f #\Page)
        (#\u (let ((code (unit)))
               (when (<= #xD800 code #xDBFF)
                 (read-char in)
                 (read-char in)
                 (setf code (+ #x10000 (ash (- code #xD800) 10) (- (unit) #xDC00))))
               (code-char code)))
        (t char)))))

(defun read-text (in)
  (read-char in)
  (with-output-to-string (out)
    (loop for char = (read-char in)
          until (char= char #\")
          do (write-char (if (char= char #\\) (read-escape in) char) out))))

(defun field (name json)
  "The string under NAME in a flat object."
  (with-input-from-string (in json)
    (loop while (peek-char #\" in nil)
          do (let* ((key (read-text in))
                    (value (progn (peek-char #\: in)
                                  (read-char in)
                                  (and (char= (peek-char t in) #\") (read-text in)))))
               (when (string= key name) (return value))))))

;;; Lisply

(defun evaluate (json)
  (handler-case
      (let* ((*package* (sb-int:find-undeleted-package-or-lose
                         (string-upcase (or (field "package" json) "CL-USER"))))
             (*standard-output* (make-string-output-stream))
             (value (eval (read-from-string (format nil "(progn ~a~%)" (field "code" json))))))
        (format nil "{\"success\":true,\"result\":~a,\"stdout\":~a}"
                (quoted (prin1-to-string value))
                (quoted (get-output-stream-string *standard-output*))))
    (error (condition)
      (format nil "{\"success\":false,\"error\":~a}" (quoted (princ-to-string condition))))))

(defun answer (path body)
  "Return the status, type and text of the reply."
  (cond ((string= path "/lisply/ping-lisp") (values 200 "text/plain" "pong"))
        ((string= path "/lisply/lisp-eval") (values 200 "application/json" (evaluate body)))
        ((string= path "/lisply/tools/list")
         (values 200 "application/json"
                 "{\"tools\":[{\"name\":\"ping_lisp\"},{\"name\":\"lisp_eval\"}]}"))
        (t (values 404 "text/plain" "Not found"))))

(defun serve (stream)
  (let ((path (second (uiop:split-string (read-line stream))))
        (size 0))
    (loop for line = (string-right-trim '(#\Return) (read-line stream))
          until (string= line "")
          when (eql 0 (search "content-length:" line :test #'char-equal))
            do (setf size (parse-integer line :start 15)))
    (let ((body (make-array size :element-type '(unsigned-byte 8))))
      (read-sequence body stream)
      (multiple-value-bind (status type text)
          (answer path (sb-ext:octets-to-string body :external-format :utf-8))
        (let ((octets (sb-ext:string-to-octets text :external-format :utf-8)))
          (dolist (line (list (format nil "HTTP/1.1 ~d Done" status)
                              (format nil "Content-Type: ~a; charset=utf-8" type)
                              (format nil "Content-Length: ~d" (length octets))
                              "Connection: close" ""))
            (format stream "~a~c~%" line #\Return))
          (write-sequence octets stream)
          (finish-output stream))))))

(defun serve-http (port)
  (let ((listener (make-instance 'inet-socket :type :stream :protocol :tcp)))
    (socket-bind listener #(0 0 0 0) port)
    (socket-listen listener 16)
    (flet ((handle (client)
             (ignore-errors
              (serve (socket-make-stream client :input t :output t :element-type :default)))
             (socket-close client :abort t)))
      (sb-thread:make-thread
       (lambda () (loop (sb-thread:make-thread #'handle :arguments (socket-accept listener))))
       :name "lisply"))))

(defun start ()
  (flet ((port (service)
           (and (equal (uiop:getenv (format nil "START_~a" service)) "true")
                (parse-integer (uiop:getenv (format nil "~a_PORT" service))))))
    (uiop:call-image-restore-hook)
    (eval (read-from-string (or (uiop:getenv "TEST_BEFORE") "nil")))
    (when (port "HTTP")
      (serve-http (port "HTTP")))
    (when (port "SWANK")
      (setf swank::*log-output* nil)
      (swank:create-server :port (port "SWANK") :dont-close t
                           :interface (or (uiop:getenv "TEST_INTERFACE") "0.0.0.0")))))
