;;; lisply-bridge.el --- Share a live Lisp image with an AI agent  -*- lexical-binding: t; -*-

;; Version: 0.1.0
;; Package-Requires: ((emacs "28.1") (slime "2.27"))
;; Keywords: lisp, tools
;; URL: https://example.org/swank-bridge

;;; Commentary:

;; The person's side of swank-bridge, an MCP server for live Lisp images.
;;
;; M-x lisply-bridge-start puts you and the project's agents into one
;; image: the one SLIME is connected to, else the one an agent has, else
;; a new one.  M-x lisply-bridge-activity shows what they do there.
;;
;; Three rules shape this file:
;;
;; - Nothing waits for the Lisp.  Calls are queued and answered later.
;; - Nothing an agent sends may prompt, select a window or move point.
;;   It can ask for a few fixed operations on the project's Lisp files,
;;   and cannot have Emacs evaluate anything.
;; - The file stands alone.  Sharing an image needs no Python, so the
;;   Common Lisp code that it needs is in the last section.

;;; Code:

(require 'cl-lib)
(require 'json)
(require 'project)
(require 'pulse)
(require 'seq)
(require 'slime)
(require 'subr-x)

;; The REPL is a contrib, so it may not be loaded.
(declare-function slime-connection-output-buffer "ext:slime-repl")
(declare-function slime-lisp-package "ext:slime-repl")
(declare-function slime-repl-emit "ext:slime-repl")
(defvar slime-output-end)
(defvar slime-repl-input-start-mark)
(defvar slime-repl-popup-on-output)

(defvar lisply-bridge--listener-source)


;;;; Options

(defgroup lisply-bridge nil
  "Share a live Lisp image with an AI agent."
  :group 'slime
  :prefix "lisply-bridge-")

(defcustom lisply-bridge-program "swank-bridge"
  "The program that starts images, or a list of it and its first arguments.
If it is not installed, SLIME starts the Lisp in its own way."
  :type '(choice string (repeat string))
  :risky t)

(defcustom lisply-bridge-profile nil
  "The profile from which to start an image, or nil for the default."
  :type '(choice (const :tag "Default" nil) string)
  :risky t)

(defcustom lisply-bridge-echo-in-repl nil
  "Whether the agents' code and results also appear in the SLIME REPL."
  :type 'boolean)

(defface lisply-bridge-agent '((t :inherit font-lock-function-name-face :weight bold))
  "Face for an agent's name.")

(defface lisply-bridge-output '((t :inherit font-lock-string-face))
  "Face for what an agent's code prints.")

(defface lisply-bridge-result '((t :inherit font-lock-constant-face))
  "Face for what an agent's code returns.")

(defface lisply-bridge-attention '((t :inherit warning))
  "Face for whatever waits for you.")


;;;; State

(cl-defstruct (lisply-bridge--link (:constructor lisply-bridge--make-link) (:copier nil))
  "This package's state for one SLIME connection."
  connection channel
  calls                      ; not yet answered; the first has been sent
  port projects agents
  mode                       ; as the Lisp last reported it
  paused approval)           ; as the person last asked

(cl-defstruct (lisply-bridge--agent (:constructor lisply-bridge--make-agent) (:copier nil))
  "An agent in a shared image."
  link number name
  entries                    ; unfinished jobs and open questions, oldest first
  known)                     ; ids of open jobs, which it repeats after :hello

(cl-defstruct (lisply-bridge--entry (:constructor lisply-bridge--make-entry) (:copier nil))
  "A job, question or note in the activity buffer."
  agent id kind state code text package file line
  (time (current-time))
  (head (make-marker))
  (tail (make-marker)))

(defvar lisply-bridge--links nil
  "The links whose image is shared, newest first.")

(defvar lisply-bridge--starting nil
  "The process that is starting an image, until SLIME has connected.")

(defvar lisply-bridge--joining nil
  "The connection that we have opened, until SLIME has set it up.")

(defconst lisply-bridge--activity-name "*lisply-bridge activity*")
(defconst lisply-bridge--status-name "*lisply-bridge status*")
(defconst lisply-bridge--log-name "*lisply-bridge log*")

(defvar lisply-bridge--activity-limit 400000
  "How many characters the activity buffer keeps.")

(defun lisply-bridge--message (format &rest arguments)
  "Show FORMAT, filled in with ARGUMENTS, under this package's name."
  (message "[lisply] %s" (apply #'format format arguments)))

(defun lisply-bridge--key (command)
  "Return what to type for COMMAND."
  (substring-no-properties (substitute-command-keys (format "\\[%s]" command))))

(defun lisply-bridge--clip (text limit)
  "Return TEXT, cut to LIMIT characters with a note of how much is missing."
  (if (<= (length text) limit)
      text
    (format "%s... [%d more characters]" (substring text 0 limit) (- (length text) limit))))

(defun lisply-bridge--one-line (text &optional width)
  "Return the start of TEXT as one line of at most WIDTH columns."
  (truncate-string-to-width
   (string-clean-whitespace (substring text 0 (min (length text) 1000)))
   (or width 60) nil nil "..."))

(defun lisply-bridge--count (number noun)
  "Return NUMBER and NOUN as a phrase."
  (format "%s %s%s" (if (zerop number) "no" number) noun (if (> number 1) "s" "")))

(defun lisply-bridge--starting-p ()
  "Return non-nil while an image is being started or joined."
  (or lisply-bridge--starting lisply-bridge--joining))

(defun lisply-bridge--current-link ()
  "Return the link of the current SLIME connection, or else the newest."
  (or (cl-find (slime-current-connection) lisply-bridge--links
               :key #'lisply-bridge--link-connection)
      (car lisply-bridge--links)
      (user-error "No image is shared; %s shares one" (lisply-bridge--key 'lisply-bridge-start))))

(defun lisply-bridge--agents ()
  "Return the agents in all shared images."
  (seq-mapcat #'lisply-bridge--link-agents lisply-bridge--links))

(defun lisply-bridge--entries (&rest states)
  "Return the open entries that are in one of STATES, or all of them."
  (seq-filter (lambda (entry) (or (null states) (memq (lisply-bridge--entry-state entry) states)))
              (seq-mapcat #'lisply-bridge--agent-entries (lisply-bridge--agents))))


;;;; Calls to the Lisp

(defun lisply-bridge--strip-properties (datum)
  "Return DATUM without text properties, which Common Lisp cannot read."
  (cond ((stringp datum) (substring-no-properties datum))
        ((consp datum) (mapcar #'lisply-bridge--strip-properties datum))
        (t datum)))

(defun lisply-bridge--send (connection thread form then)
  "Have CONNECTION evaluate FORM on THREAD, without entering the debugger.
Call THEN with the value and nil, or with nil and the text of an error."
  (let ((print-escape-control-characters nil)
        (print-escape-multibyte nil))
    (slime-dispatch-event
     (list :emacs-rex
           `(cl:handler-case (cl:list ,(lisply-bridge--strip-properties form) nil)
              (cl:error (problem) (cl:list nil (cl:princ-to-string problem))))
           "COMMON-LISP-USER" thread
           (lambda (reply)
             (with-demoted-errors "[lisply] %S"
               (apply then (if (eq (car reply) :ok) (cadr reply) '(nil "it was aborted"))))))
     connection)))

(defun lisply-bridge--enqueue (link form &optional then)
  "Evaluate FORM in LINK's image after all earlier ones; give THEN its value.
SWANK gives each request a thread, so those sent together may run out of order."
  (let ((idle (null (lisply-bridge--link-calls link))))
    (cl-callf nconc (lisply-bridge--link-calls link) (list (cons form then)))
    (when idle (lisply-bridge--send-next link))))

(defun lisply-bridge--send-next (link)
  "Send the first of the queued requests of LINK."
  (when-let* (((process-live-p (lisply-bridge--link-connection link)))
              (call (car (lisply-bridge--link-calls link))))
    (lisply-bridge--send
     (lisply-bridge--link-connection link) t (car call)
     (lambda (value problem)
       (pop (lisply-bridge--link-calls link))
       (lisply-bridge--send-next link)
       (cond (problem (lisply-bridge--message "The Lisp refused: %s" problem))
             ((cdr call) (funcall (cdr call) value)))))))

(defun lisply-bridge--form (name &rest arguments)
  "Return a call of the listener's function NAME on ARGUMENTS.
NAME is looked up at run time, since its package may not exist yet and
SWANK never answers a form that it cannot read."
  `(cl:apply (cl:find-symbol ,(upcase name) "SWANK-BRIDGE-LISTENER") (cl:quote ,arguments)))

(defun lisply-bridge--tell (agent &rest message)
  "Send MESSAGE to AGENT."
  (lisply-bridge--enqueue (lisply-bridge--agent-link agent)
                          (lisply-bridge--form "tell" (lisply-bridge--agent-number agent) message)))

(defun lisply-bridge--loader ()
  "Return a form to load the listener quietly, unless the image has it."
  `(cl:unless (cl:find-package "SWANK-BRIDGE-LISTENER")
     (cl:with-standard-io-syntax
       (cl:let* ((cl:*print-readably* nil)
                 (cl:*readtable* (cl:copy-readtable nil))
                 (cl:*standard-output* (cl:make-broadcast-stream))
                 (cl:*error-output* cl:*standard-output*)
                 (source (cl:make-string-input-stream ,lisply-bridge--listener-source))
                 (loaded nil))
         (cl:unwind-protect
             (cl:handler-bind ((cl:warning (cl:function cl:muffle-warning)))
               (cl:loop :for form := (cl:read source nil source)
                        :until (cl:eq form source)
                        :do (cl:eval form))
               (cl:setq loaded t))
           (cl:unless loaded
             (cl:ignore-errors (cl:delete-package "SWANK-BRIDGE-LISTENER"))))))))


;;;; Records of running images

;; A record is (FILE . PLIST): the name of a JSON file, and its fields.

(defun lisply-bridge--records-folder ()
  "Return the folder in which Emacs and the bridges record their images."
  (let ((home (getenv "SWANK_BRIDGE_HOME")))
    (expand-file-name "images/" (if (member home '(nil "")) "~/.swank-bridge" home))))

(defun lisply-bridge--field (record key)
  "Return the field of RECORD that KEY names."
  (plist-get (cdr record) key))

(defun lisply-bridge--read-record (file)
  "Return the record in FILE, or nil if it is damaged or of a newer format."
  (ignore-errors
    (let ((fields (let ((json-object-type 'plist) (json-key-type nil) (json-null nil)
                        (coding-system-for-read 'utf-8))
                    (json-read-file file))))
      (cl-destructuring-bind (&key format project host port secret pid time &allow-other-keys)
          fields
        (and (<= format 1) (natnump pid) (natnump port) (< 0 port 65536) (numberp time)
             (stringp host) (stringp secret) (string-or-null-p project)
             (cons file fields))))))

(defun lisply-bridge--write-record (record &rest fields)
  "Save RECORD, privately and atomically, with these new FIELDS."
  (let ((all (copy-sequence (cdr record)))
        (folder (file-name-directory (car record)))
        (coding-system-for-write 'utf-8-unix)
        (json-null nil))
    (while fields
      (setq all (plist-put all (pop fields) (pop fields))))
    (with-file-modes #o700 (make-directory folder t))
    (rename-file (make-temp-file (concat folder ".record") nil ".tmp"
                                 (concat (json-encode all) "\n"))
                 (car record) t)))

(defun lisply-bridge--running-p (pid)
  "Return non-nil if this machine has a live process numbered PID."
  (when-let* ((default-directory "/")
              (attributes (ignore-errors (process-attributes pid))))
    (not (equal (alist-get 'state attributes) "Z"))))

(defun lisply-bridge--records ()
  "Return the records of running images, newest first; delete stale ones."
  (let ((folder (lisply-bridge--records-folder))
        (records nil))
    (dolist (file (and (file-directory-p folder) (directory-files folder t "\\.json\\'")))
      (when-let* ((record (lisply-bridge--read-record file)))
        (if (lisply-bridge--running-p (lisply-bridge--field record :pid))
            (push record records)
          (delete-file file))))
    (seq-sort-by (lambda (record) (lisply-bridge--field record :time)) #'> records)))

(defun lisply-bridge--inside-p (file folder)
  "Return non-nil if FILE is FOLDER or lies in it.  Both are truenames."
  (string-prefix-p (file-name-as-directory folder) (concat file "/")))

(defun lisply-bridge--distance (record project)
  "Return how far RECORD's image is from PROJECT, or nil if it cannot serve it.
The bridge has the same rule: the nearest folder around PROJECT is best,
then one inside it.  An image that has no project comes last."
  (let ((theirs (lisply-bridge--field record :project))
        (kind (lisply-bridge--field record :kind)))
    (unless (or (equal kind "served") (eq (lisply-bridge--field record :joinable) json-false))
      (when-let* ((steps (cond ((null theirs) 2000)
                               ((lisply-bridge--inside-p project theirs)
                                (length (split-string (string-remove-prefix theirs project) "/" t)))
                               ((lisply-bridge--inside-p theirs project) 1000))))
        (if (equal kind "shared") steps (+ steps 0.5))))))

(defun lisply-bridge--records-for (project)
  "Return the records of the images that could serve PROJECT, best first."
  (let ((distance (lambda (record) (lisply-bridge--distance record project))))
    (seq-sort-by distance #'< (seq-filter distance (lisply-bridge--records)))))

(defun lisply-bridge--container-record (connection)
  "Return the record of the bridge's container that CONNECTION leads to, if any."
  (when (member (process-contact connection :host) '("127.0.0.1" "localhost"))
    (seq-find (lambda (record)
                (and (lisply-bridge--field record :container)
                     (eql (lisply-bridge--field record :port)
                          (process-contact connection :service))))
              (lisply-bridge--records))))

(defun lisply-bridge--records-of (link)
  "Return the records of LINK's image.
The PID and ports of a Lisp in a container mean nothing on the host."
  (let* ((connection (lisply-bridge--link-connection link))
         (pid (slime-pid connection)))
    (if (process-get connection 'lisply-bridge-container)
        (delq nil (list (lisply-bridge--container-record connection)))
      (seq-filter (lambda (record)
                    (or (eql (lisply-bridge--field record :pid) pid)
                        (eql (lisply-bridge--field record :port) (lisply-bridge--link-port link))))
                  (lisply-bridge--records)))))

(defun lisply-bridge--translate (file from to)
  "Return FILE as the other side of the current connection's mounts names it.
FROM and TO are 0 for this machine and 1 for the container."
  (let* ((connection (slime-current-connection))
         (record (and connection (process-get connection 'lisply-bridge-container)))
         (mount (seq-find (lambda (mount) (lisply-bridge--inside-p file (elt mount from)))
                          (seq-sort-by (lambda (mount) (length (elt mount from))) #'>
                                       (lisply-bridge--field record :paths)))))
    (if mount
        (concat (directory-file-name (elt mount to))
                (substring file (length (directory-file-name (elt mount from)))))
      file)))

(defun lisply-bridge--to-container (file)
  "Return the name that the current Lisp has for our FILE."
  (lisply-bridge--translate file 0 1))

(defun lisply-bridge--from-container (file)
  "Return our name for the current Lisp's FILE."
  (lisply-bridge--translate file 1 0))

(defun lisply-bridge--enter-container (connection record)
  "Note that CONNECTION leads into RECORD's container, and translate file names."
  (process-put connection 'lisply-bridge-container record)
  (add-function :filter-return slime-to-lisp-filename-function #'lisply-bridge--to-container)
  (add-function :filter-return slime-from-lisp-filename-function #'lisply-bridge--from-container))

(defun lisply-bridge--lisp-name (connection)
  "Return the name and version of the Lisp behind CONNECTION."
  (format "%s %s" (slime-lisp-implementation-type connection)
          (slime-lisp-implementation-version connection)))

(defun lisply-bridge--new-record (connection project port gendl)
  "Return a record of CONNECTION's image, listening for PROJECT on PORT.
GENDL is non-nil if the image has that package."
  (let ((pid (slime-pid connection))
        (name (downcase (slime-lisp-implementation-name connection)))
        (hash (secure-hash 'sha256 (encode-coding-string project 'utf-8))))
    (list (format "%s%d-%d-%.8s.json" (lisply-bridge--records-folder) pid port hash)
          :format 1 :kind "shared" :project project
          :profile (cond (gendl "gendl") ((equal name "armedbear") "abcl") (t name))
          :host "127.0.0.1" :port port :pid pid :lisp (lisply-bridge--lisp-name connection))))

(defun lisply-bridge--publish (record project secret)
  "Save RECORD as shared just now, with SECRET, for PROJECT if it has none."
  (lisply-bridge--write-record
   record
   :kind (if (equal (lisply-bridge--field record :kind) "kept") "kept" "shared")
   :project (or (lisply-bridge--field record :project) project)
   :secret (if (lisply-bridge--field record :container) "" secret)
   :time (float-time)))


;;;; Sharing an image

(defun lisply-bridge--project ()
  "Return the truename of the current project's folder."
  (cl-flet ((true (folder)
              (when (file-remote-p folder)
                (user-error "Only a project on this machine can be shared"))
              (directory-file-name (file-truename folder))))
    (let ((folder (true (if-let* ((project (project-current)))
                            (project-root project)
                          default-directory))))
      (if (member folder (list "/" (true "~")))
          (true (read-directory-name "Share the image for project: " nil nil t))
        folder))))

(defun lisply-bridge--new-secret ()
  "Return 48 hex digits from the system's source of randomness."
  (substring (secure-hash 'sha256 'iv-auto 32) 0 48))

(defun lisply-bridge--local-p (connection)
  "Return non-nil if the Lisp behind CONNECTION is on this machine.
The address cannot tell, since a tunnel ends on loopback too."
  (cl-flet ((host (name) (downcase (car (split-string name "\\.")))))
    (let ((pid (slime-pid connection))
          (child (slime-inferior-process connection)))
      (and (lisply-bridge--running-p pid)
           (or (and child (eql pid (process-id child)))
               (equal (host (or (slime-machine-instance connection) (system-name)))
                      (host (system-name))))))))

(defun lisply-bridge--link-to (connection)
  "Return the link of CONNECTION, making it if need be.
Its channel is never closed, as SLIME objects to a late message on one."
  (or (process-get connection 'lisply-bridge-link)
      (let ((link (lisply-bridge--make-link :connection connection))
            (operations (make-hash-table))
            (slime-dispatching-connection connection))
        (pcase-dolist (`(,name . ,handler) '((:mode . lisply-bridge--on-mode)
                                             (:agent . lisply-bridge--on-agent)))
          (puthash name
                   (lambda (_channel &rest arguments)
                     (lisply-bridge--handle handler link arguments))
                   operations))
        (setf (lisply-bridge--link-channel link)
              (slime-channel.id (slime-make-channel operations "lisply-bridge")))
        (process-put connection 'lisply-bridge-link link)
        (advice-add 'slime-log-event :before-until #'lisply-bridge--report-p)
        link)))

(defun lisply-bridge--report-p (event)
  "Return non-nil if EVENT is an agent's report, which SLIME need not log.
Logging costs more than showing it, and would crowd out SLIME's own events."
  (pcase event (`(:channel-send ,_ (:agent ,(pred integerp) ,_)) t)))

(defun lisply-bridge-unload-function ()
  "Remove this package's advice, for `unload-feature'."
  (advice-remove 'slime-log-event #'lisply-bridge--report-p)
  nil)

(defun lisply-bridge--share (connection project &optional record then)
  "Share the image behind CONNECTION for PROJECT, and call THEN.
RECORD is the one that led to it, if any."
  (unless (eq (slime-communication-style connection) :spawn)
    (user-error "This Lisp serves one client at a time; sharing needs threads and %s"
                "SWANK's :spawn communication style"))
  (setq record (or record (lisply-bridge--container-record connection)
                   (process-get connection 'lisply-bridge-container)))
  (when (lisply-bridge--field record :container)
    (lisply-bridge--enter-container connection record))
  (unless (or record (lisply-bridge--local-p connection))
    (user-error "This Lisp runs on another host (%s); give the agent --connect HOST:PORT instead"
                (slime-machine-instance connection)))
  (let ((link (lisply-bridge--link-to connection)))
    (lisply-bridge--enqueue
     link
     `(cl:progn ,(lisply-bridge--loader)
                (cl:cons (cl:and (cl:find-package "GENDL") t)
                         ,(lisply-bridge--form "start" (lisply-bridge--new-secret))))
     (pcase-lambda (`(,gendl ,port ,secret))
       (setf (lisply-bridge--link-port link) port)
       (lisply-bridge--activate link project)
       (lisply-bridge--enqueue
        link (lisply-bridge--form "join" (lisply-bridge--link-channel link))
        (lambda (_mode)
          ;; Publish the record only after joining, so that we see all the agents' work.
          (when (memq link lisply-bridge--links)
            (lisply-bridge--publish
             (or record
                 (seq-find (lambda (old)
                             (and (eql (lisply-bridge--field old :port) port)
                                  (member (lisply-bridge--field old :project) (list project nil))))
                           (lisply-bridge--records-of link))
                 (lisply-bridge--new-record connection project port gendl))
             project secret)
            (when then (funcall then))
            (lisply-bridge--message "Sharing %s for %s; %s shows the agents' work"
                                    (slime-lisp-implementation-type connection)
                                    (file-name-nondirectory project)
                                    (lisply-bridge--key 'lisply-bridge-activity)))))))))

(defun lisply-bridge--activate (link project)
  "Start handling the messages of LINK's agents, and let them see PROJECT."
  (setf (lisply-bridge--link-projects link)
        (cons project (delete project (lisply-bridge--link-projects link))))
  (setq lisply-bridge--links (cons link (delq link lisply-bridge--links)))
  (add-hook 'slime-net-process-close-hooks #'lisply-bridge--on-close)
  (when (memq (lookup-key sldb-mode-map "O") '(nil undefined))
    (define-key sldb-mode-map "O" #'lisply-bridge-offer))
  (lisply-bridge--update))

(defun lisply-bridge--deactivate (link)
  "Forget the agents and projects of LINK."
  (mapc #'lisply-bridge--on-left (lisply-bridge--link-agents link))
  (setf (lisply-bridge--link-projects link) nil
        (lisply-bridge--link-mode link) nil)
  (setq lisply-bridge--links (delq link lisply-bridge--links))
  (lisply-bridge--update))

(defun lisply-bridge--withdraw (link &optional then)
  "Withdraw the share of LINK's image, and give THEN the Lisp's answer."
  (dolist (record (lisply-bridge--records-of link))
    (delete-file (car record)))
  (lisply-bridge--deactivate link)
  (lisply-bridge--enqueue link (lisply-bridge--form "stop") then))

(defun lisply-bridge--when-ready (connection then &optional otherwise)
  "Call THEN once SLIME has set CONNECTION up, or OTHERWISE if it closes first."
  (if (slime-pid connection)
      (funcall then)
    (process-put connection 'lisply-bridge-waiting (cons then otherwise))
    (add-hook 'slime-connected-hook #'lisply-bridge--on-connected 90)
    (add-hook 'slime-net-process-close-hooks #'lisply-bridge--on-close)))

(defun lisply-bridge--call-safely (function &rest arguments)
  "Call FUNCTION on ARGUMENTS from a filter or hook that must go on afterwards."
  (condition-case problem
      (save-current-buffer (apply function arguments))
    ((error quit) (lisply-bridge--message "%s" (error-message-string problem)))))

(defun lisply-bridge--end-wait (connection choose)
  "Call the callback that CHOOSE picks from CONNECTION's (THEN . OTHERWISE)."
  (when-let* ((function (funcall choose (process-get connection 'lisply-bridge-waiting))))
    (process-put connection 'lisply-bridge-waiting nil)
    ;; Use a timer, or SLIME's own message would replace ours in the echo area.
    (run-at-time 0 nil #'lisply-bridge--call-safely function)))

(defun lisply-bridge--on-connected ()
  "Run the callback that waits for the connection that SLIME has just set up."
  (lisply-bridge--end-wait (slime-connection) #'car))

(defun lisply-bridge--on-close (connection)
  "Forget CONNECTION.  Its image stays recorded for as long as it lives."
  (process-put connection 'lisply-bridge-dropped (not (process-live-p connection)))
  (lisply-bridge--end-wait connection #'cdr)
  (when-let* ((link (process-get connection 'lisply-bridge-link)))
    (lisply-bridge--call-safely #'lisply-bridge--deactivate link)))

(defun lisply-bridge--connect (record)
  "Return a new connection to RECORD's image, or nil if its port is closed.
The command `slime-connect' would have Emacs wait while the contribs
compile, so SLIME learns of the connection only after that."
  (slime-setup)
  (when-let* ((connection
               (ignore-error file-error
                 (cl-letf ((slime-net-processes nil)
                           ((symbol-function 'slime-secret)
                            (lambda ()
                              (unless (lisply-bridge--field record :container)
                                (lisply-bridge--field record :secret)))))
                   (slime-net-connect (lisply-bridge--field record :host)
                                      (lisply-bridge--field record :port))))))
    (lisply-bridge--send
     connection t
     `(cl:let* ((cl:*standard-output* (cl:make-broadcast-stream))
                (cl:*error-output* cl:*standard-output*))
        (swank:swank-require (cl:quote ,slime-required-modules))
        nil)
     ;; After a failure, SLIME tries again and shows it.
     (lambda (&rest _)
       (push connection slime-net-processes)
       (slime-setup-connection connection)))
    connection))

(defun lisply-bridge--join (record project then otherwise)
  "Connect SLIME to RECORD's image, share it for PROJECT and call THEN.
If the image is not there, clear RECORD and call OTHERWISE."
  (let ((gone (lambda () (delete-file (car record)) (funcall otherwise)))
        (connection (lisply-bridge--connect record)))
    (if (not connection)
        (funcall gone)
      (setq lisply-bridge--joining connection)
      (lisply-bridge--update)
      (lisply-bridge--when-ready
       connection
       (lambda ()
         (lisply-bridge--finish-starting)
         (lisply-bridge--share connection project record then))
       (lambda ()
         (lisply-bridge--finish-starting)
         (when (process-get connection 'lisply-bridge-dropped) (funcall gone)))))))

(defun lisply-bridge--join-or-launch (records project)
  "Join the first of RECORDS that answers, or else start an image for PROJECT."
  (cond (records
         (lisply-bridge--join (car records) project nil
                              (lambda () (lisply-bridge--join-or-launch (cdr records) project))))
        ((lisply-bridge--command) (lisply-bridge--launch project lisply-bridge-profile))
        (t (lisply-bridge--launch-with-slime project))))


;;;; Starting an image

(defun lisply-bridge--command ()
  "Return `lisply-bridge-program' as a list, or nil if it is not installed."
  (let ((words (ensure-list lisply-bridge-program)))
    (when-let* ((program (and words (executable-find (car words)))))
      (cons program (cdr words)))))

(defun lisply-bridge--required-command ()
  "Return `lisply-bridge-program' as a list, which must be installed."
  (or (lisply-bridge--command)
      (user-error "Profiles need the swank-bridge program; set `lisply-bridge-program'")))

(defun lisply-bridge--profiles ()
  "Return the names of the profiles that SLIME can connect to."
  (let ((command (lisply-bridge--required-command)))
    (with-temp-buffer
      (apply #'call-process (car command) nil '(t nil) nil (append (cdr command) '("profiles")))
      (goto-char (point-min))
      (cl-loop while (re-search-forward "^\\([^ \n]+\\) +swank\\b" nil t)
               collect (match-string 1)))))

(defun lisply-bridge--read-profile ()
  "Ask for a profile."
  (let ((default (or lisply-bridge-profile "sbcl")))
    (completing-read (format-prompt "Profile" default) (lisply-bridge--profiles)
                     nil nil nil nil default)))

(defun lisply-bridge--swank-arguments ()
  "Return the flag that gives a new image the SWANK of this SLIME, if it has one."
  (let ((folder (file-name-directory (expand-file-name slime-backend slime-path))))
    (when (file-exists-p (expand-file-name "swank-loader.lisp" folder))
      (list "--swank" folder))))

(defun lisply-bridge--launch (project profile &optional then)
  "Start an image for PROJECT from PROFILE, join it, and call THEN."
  (let* ((command (append (lisply-bridge--required-command)
                          (list "start" "--hold" "--project" project)
                          (and profile (list "--profile" profile))
                          (lisply-bridge--swank-arguments)))
         (default-directory (file-name-as-directory project))
         (log (with-current-buffer (get-buffer-create lisply-bridge--log-name)
                (erase-buffer)
                (current-buffer)))
         (errors (make-pipe-process :name "lisply-bridge log" :buffer log
                                    :noquery t :sentinel #'ignore))
         (printed ""))
    (setq lisply-bridge--starting
          (make-process
           :name "lisply-bridge" :command command :connection-type 'pipe
           :coding 'utf-8 :noquery t :stderr errors
           :filter (lambda (process text)
                     (setq printed (concat printed text))
                     (when (and (eq process lisply-bridge--starting)
                                (string-suffix-p "\n" printed))
                       (set-process-filter process #'ignore)
                       (lisply-bridge--call-safely #'lisply-bridge--on-launched
                                                   (string-trim printed) project then)))
           :sentinel (lambda (process _event)
                       (unless (process-live-p process)
                         (lisply-bridge--on-launcher-exit process errors)))))
    (lisply-bridge--update)
    (lisply-bridge--message "Starting %s..." (or profile "a Lisp"))))

(defun lisply-bridge--on-launched (file project then)
  "Join the new image that FILE records, for PROJECT, and call THEN."
  (let ((record (lisply-bridge--read-record
                 (expand-file-name file (lisply-bridge--records-folder))))
        (fail (lambda ()
                (lisply-bridge--finish-starting)
                (error "The Lisp started, but cannot be reached through %s" file))))
    (if record (lisply-bridge--join record project then fail) (funcall fail))))

(defun lisply-bridge--on-launcher-exit (process errors)
  "Report the end of PROCESS if it came early.  ERRORS is its standard error."
  (while (accept-process-output errors 0 nil t))
  (delete-process errors)
  (when (eq process lisply-bridge--starting)
    (lisply-bridge--finish-starting)
    (with-current-buffer (get-buffer-create lisply-bridge--log-name)
      (display-buffer (current-buffer))
      (lisply-bridge--message "The Lisp did not start: %s"
                              (lisply-bridge--one-line (buffer-string) 300)))))

(defun lisply-bridge--finish-starting ()
  "Clear the starting state, and let any \"start --hold\" process exit."
  (when (process-live-p lisply-bridge--starting)
    (process-send-eof lisply-bridge--starting))
  (setq lisply-bridge--starting nil
        lisply-bridge--joining nil)
  (lisply-bridge--update))

(defun lisply-bridge--launch-with-slime (project)
  "Start a Lisp as the command `slime' would, and share it for PROJECT."
  (slime-setup)
  (let* ((options (slime-lisp-options))
         (program (plist-get options :program))
         (theirs (plist-get options :init-function))
         (first t))
    (slime-start*
     `(:program
       ,(cond ((executable-find program) program)
              ((and (equal program "lisp") (executable-find "sbcl")))
              (t (user-error "Found neither swank-bridge nor %s; set `%s' or `%s'"
                             program 'lisply-bridge-program 'inferior-lisp-program)))
       :init-function
       ,(lambda ()
          (when theirs (funcall theirs))
          ;; SLIME calls this again after restarting the Lisp.
          (when (cl-shiftf first nil)
            (run-at-time 0 nil #'lisply-bridge--call-safely
                         #'lisply-bridge--share (slime-connection) project)))
       ,@options
       :directory ,(file-name-as-directory project)))))

(defun lisply-bridge--check-not-starting ()
  "Refuse to start a second Lisp while one is on its way."
  (cond ((lisply-bridge--starting-p)
         (user-error "A Lisp is starting; %s gives it up" (lisply-bridge--key 'lisply-bridge-stop)))
        (slime-connect-retry-timer
         (user-error "SLIME is starting a Lisp; try again once it has connected"))))

;;;###autoload
(defun lisply-bridge-start (&optional profile)
  "Work in one Lisp image with this project's agents.
Share the image that SLIME is connected to.  Without one, join the image
that an agent has.  Failing that, start one from `lisply-bridge-profile'.

With a prefix argument, ask for a PROFILE and start a new image from it."
  (interactive (list (and current-prefix-arg (lisply-bridge--read-profile))))
  (if profile
      (lisply-bridge-switch-profile profile)
    (lisply-bridge--check-not-starting)
    (let ((project (lisply-bridge--project))
          (connection (seq-find #'process-live-p
                                (cons (slime-current-connection) slime-net-processes))))
      (if connection
          (lisply-bridge--when-ready connection
                                     (lambda () (lisply-bridge--share connection project)))
        (lisply-bridge--join-or-launch (lisply-bridge--records-for project) project)))))

;;;###autoload
(defun lisply-bridge-switch-profile (profile)
  "Start an image from PROFILE and share it in place of this project's.
The old image keeps running, and SLIME stays connected to it."
  (interactive (list (lisply-bridge--read-profile)))
  (lisply-bridge--check-not-starting)
  (let* ((project (lisply-bridge--project))
         (old (seq-filter (lambda (link) (member project (lisply-bridge--link-projects link)))
                          lisply-bridge--links)))
    (lisply-bridge--launch
     project profile
     (lambda ()
       (mapc #'lisply-bridge--withdraw (seq-intersection old lisply-bridge--links #'eq))))))

(defun lisply-bridge-stop ()
  "Withdraw the share and disconnect the agents, leaving the image running.
While a Lisp is starting, give that up instead."
  (interactive)
  (if (lisply-bridge--starting-p)
      (let ((process lisply-bridge--starting))
        (when (process-live-p lisply-bridge--joining) (slime-net-close lisply-bridge--joining))
        (lisply-bridge--finish-starting)
        (when (process-live-p process) (signal-process process 'TERM))
        (lisply-bridge--message "Gave up starting the Lisp"))
    (lisply-bridge--withdraw
     (lisply-bridge--current-link)
     (lambda (_) (lisply-bridge--message "No longer shared; the image keeps running")))))


;;;; What the agents report

(defun lisply-bridge--handle (handler link arguments)
  "Call HANDLER on LINK and ARGUMENTS, which came over LINK's channel."
  (when (memq link lisply-bridge--links)
    (let ((inhibit-interaction t))
      (apply #'lisply-bridge--call-safely handler link arguments)
      (lisply-bridge--call-safely #'lisply-bridge--update))))

(defun lisply-bridge--on-mode (link mode)
  "Note that LINK's image is now in MODE."
  (setf (lisply-bridge--link-mode link) mode
        (lisply-bridge--link-paused link) (eq mode :paused))
  (unless (eq mode :paused)
    (setf (lisply-bridge--link-approval link) (eq mode :approval))))

(defun lisply-bridge--on-agent (link number message)
  "Act on MESSAGE from the agent with NUMBER in LINK's image.
Kinds and keys that a newer bridge may add are ignored."
  (when-let* ((handler (pcase (car message)
                         (:hello #'lisply-bridge--on-hello)
                         (:left #'lisply-bridge--on-left)
                         (:job #'lisply-bridge--on-job)
                         (:output #'lisply-bridge--on-output)
                         (:state #'lisply-bridge--on-state)
                         (:request #'lisply-bridge--on-request)
                         (:withdraw #'lisply-bridge--on-withdraw)))
              (agent (or (cl-find number (lisply-bridge--link-agents link)
                                  :key #'lisply-bridge--agent-number)
                         (lisply-bridge--make-agent :link link :number number))))
    (cl-pushnew agent (lisply-bridge--link-agents link))
    (apply handler agent (cdr message))))

(defun lisply-bridge--name (agent)
  "Return what to call AGENT, with its number if the name is not enough."
  (let ((name (lisply-bridge--agent-name agent)))
    (if (and name (not (cl-find name (remq agent (lisply-bridge--agents))
                                :key #'lisply-bridge--agent-name :test #'equal)))
        name
      (format "%s#%s" (or name "agent") (lisply-bridge--agent-number agent)))))

(defun lisply-bridge--find-entry (agent id)
  "Return the open entry of AGENT with this ID."
  (cl-find id (lisply-bridge--agent-entries agent) :key #'lisply-bridge--entry-id :test #'equal))

(defun lisply-bridge--open-entry (agent &rest slots)
  "Show a new entry of AGENT with these SLOTS, and keep it open if it has an id."
  (let ((entry (apply #'lisply-bridge--make-entry :agent agent slots)))
    (lisply-bridge--draw entry)
    (if (lisply-bridge--entry-id entry)
        (cl-callf append (lisply-bridge--agent-entries agent) (list entry))
      (lisply-bridge--drop-markers entry))))

(defun lisply-bridge--drop-markers (entry)
  "Drop the markers of the finished ENTRY, as markers slow every insertion."
  (set-marker (lisply-bridge--entry-head entry) nil)
  (set-marker (lisply-bridge--entry-tail entry) nil))

(defun lisply-bridge--close-entry (entry state &optional text)
  "Give ENTRY its last STATE, and add TEXT to it."
  (cl-callf2 remq entry (lisply-bridge--agent-entries (lisply-bridge--entry-agent entry)))
  (setf (lisply-bridge--entry-state entry) state)
  (lisply-bridge--draw entry text)
  (lisply-bridge--drop-markers entry))

(cl-defun lisply-bridge--on-hello (agent &key name &allow-other-keys)
  "Note that AGENT is here and has this NAME."
  (let ((new (null (lisply-bridge--agent-name agent))))
    (setf (lisply-bridge--agent-name agent) (lisply-bridge--one-line name 30)
          (lisply-bridge--agent-known agent)
          (mapcar #'lisply-bridge--entry-id (lisply-bridge--agent-entries agent)))
    (when new (lisply-bridge--open-entry agent :kind "joined"))))

(defun lisply-bridge--on-left (agent &rest _)
  "Note that AGENT has gone.
The program that started the image leaves too, without having said hello."
  (dolist (entry (lisply-bridge--agent-entries agent))
    (lisply-bridge--close-entry entry :abandoned))
  (when (lisply-bridge--agent-name agent)
    (lisply-bridge--open-entry agent :kind "left"))
  (cl-callf2 remq agent (lisply-bridge--link-agents (lisply-bridge--agent-link agent))))

(cl-defun lisply-bridge--on-job (agent &key id kind code package file line &allow-other-keys)
  "Begin an entry for the job of AGENT with this ID.
KIND and CODE say what it does; PACKAGE, FILE and LINE say where."
  (let ((old (lisply-bridge--find-entry agent id)))
    (if (and old (memq id (lisply-bridge--agent-known agent)))
        (cl-callf2 remq id (lisply-bridge--agent-known agent))
      (when old (lisply-bridge--close-entry old :continued))
      (lisply-bridge--open-entry agent :id id :kind kind :state :running :code code
                                 :package package :file file :line line)
      (lisply-bridge--echo agent (concat "> " code)))))

(cl-defun lisply-bridge--on-output (agent &key id text &allow-other-keys)
  "Show TEXT, which the job of AGENT with this ID has printed."
  (when-let* ((entry (lisply-bridge--find-entry agent id)))
    (lisply-bridge--draw entry (propertize text 'face 'lisply-bridge-output) t)))

(cl-defun lisply-bridge--on-state (agent &key id state text error file line &allow-other-keys)
  "Note that the job of AGENT with this ID is in STATE.
TEXT is its result or, with ERROR, what went wrong, at FILE and LINE."
  (when-let* ((entry (lisply-bridge--find-entry agent id))
              ((not (and (eq state (lisply-bridge--entry-state entry))
                         (equal text (lisply-bridge--entry-text entry))))))
    (setf (lisply-bridge--entry-state entry) state
          (lisply-bridge--entry-text entry) text)
    (when file
      (setf (lisply-bridge--entry-file entry) file
            (lisply-bridge--entry-line entry) line))
    (let ((shown (unless (member text '(nil ""))
                   (propertize (concat (string-trim-right text) "\n") 'face
                               (if (or error (eq state :stopped)) 'error 'lisply-bridge-result)))))
      (if (eq state :finished)
          (lisply-bridge--close-entry entry (if error :failed :finished) shown)
        (lisply-bridge--draw entry shown))
      (when shown (lisply-bridge--echo agent (concat ": " text))))
    (when (eq state :approval)
      (lisply-bridge--message "%s awaits approval (%s): %s" (lisply-bridge--name agent)
                              (lisply-bridge--key 'lisply-bridge-approve)
                              (lisply-bridge--summary entry)))))

(cl-defun lisply-bridge--on-withdraw (agent &key id &allow-other-keys)
  "Note that AGENT has taken back its question with this ID."
  (when-let* ((entry (lisply-bridge--find-entry agent (list :question id))))
    (lisply-bridge--close-entry entry :withdrawn)))

(defun lisply-bridge--repl (link)
  "Return the REPL buffer of LINK, if there is one."
  (when-let* (((fboundp 'slime-connection-output-buffer))
              (buffer (slime-connection-output-buffer (lisply-bridge--link-connection link))))
    (and (buffer-live-p buffer) buffer)))

(defun lisply-bridge--echo (agent text)
  "If echoing is on, put AGENT's name and TEXT above the REPL's prompt."
  (when-let* ((lisply-bridge-echo-in-repl)
              (repl (lisply-bridge--repl (lisply-bridge--agent-link agent))))
    (with-current-buffer repl
      (let ((slime-repl-popup-on-output nil)
            (text (lisply-bridge--clip (string-trim-right text) 2000)))
        (slime-repl-emit (format "%s;; %s%s\n"
                                 (if (memq (char-before slime-output-end) '(nil ?\n)) "" "\n")
                                 (lisply-bridge--name agent)
                                 (string-replace "\n" "\n;;   " text)))))))


;;;; What the agents may ask of Emacs

(define-error 'lisply-bridge-refusal "Refused")

(defconst lisply-bridge--lisp-modes '(lisp-mode lisp-data-mode emacs-lisp-mode scheme-mode)
  "The major modes of the buffers that agents may know about.")

(defun lisply-bridge--refuse (format &rest arguments)
  "Refuse an agent's request, for the reason in FORMAT and ARGUMENTS."
  (signal 'lisply-bridge-refusal (list (apply #'format format arguments))))

(cl-defun lisply-bridge--on-request (agent &key id operation file line text &allow-other-keys)
  "Carry out OPERATION on FILE, LINE and TEXT, and answer request ID of AGENT."
  (let ((link (lisply-bridge--agent-link agent)))
    (cl-flet ((reply (&rest fields) (apply #'lisply-bridge--tell agent :reply :id id fields)))
      (condition-case problem
          (pcase operation
            ("context" (reply :result (list :text (lisply-bridge--context link))))
            ("history" (reply :result (list :text (lisply-bridge--history link))))
            ("show" (reply :result (list :text (lisply-bridge--show agent file line text))))
            ("message" (reply :result (list :text (lisply-bridge--relay agent text))))
            ("ask" (lisply-bridge--ask agent id text))
            ("unsaved" (reply :result (list :unsaved (lisply-bridge--unsaved-p link file))))
            ("refresh" (reply :result (list :text (lisply-bridge--refresh link file))))
            (_ (reply :code "unsupported"
                      :message (format "This Emacs has no operation %S. Its lisply-bridge.el %s"
                                       operation "may be older than the bridge."))))
        (lisply-bridge-refusal (reply :code "bad-argument" :message (cadr problem)))
        ((error quit)
         (reply :code "bad-argument"
                :message (format "Emacs could not do that: %s. Ask the person instead."
                                 (error-message-string problem))))))))

(defun lisply-bridge--truename (file &optional folder)
  "Return the truename of FILE in FOLDER, without contacting a remote host."
  (let ((file-name-handler-alist nil))
    (file-truename (expand-file-name file folder))))

(defun lisply-bridge--shared-p (link truename)
  "Return non-nil if TRUENAME is in a project of LINK."
  (seq-some (lambda (project) (lisply-bridge--inside-p truename project))
            (lisply-bridge--link-projects link)))

(defun lisply-bridge--buffers (link)
  "Return the Lisp buffers of LINK's projects, most recently used first."
  (seq-filter (lambda (buffer)
                (with-current-buffer buffer
                  (and buffer-file-name
                       (apply #'derived-mode-p lisply-bridge--lisp-modes)
                       (lisply-bridge--shared-p link (lisply-bridge--truename buffer-file-name)))))
              (buffer-list)))

(defun lisply-bridge--locate (link file)
  "Return the truename of FILE, which may be relative to a project of LINK."
  (let ((names (mapcar (lambda (project) (lisply-bridge--truename file project))
                       (lisply-bridge--link-projects link)))
        (file-name-handler-alist nil))
    (or (seq-find #'file-exists-p names) (car names))))

(defun lisply-bridge--shared-file (link file)
  "Return the truename of FILE, if it is a Lisp file in a project of LINK."
  (unless (stringp file)
    (lisply-bridge--refuse "This needs `file`, a Lisp file in the shared project."))
  (let* ((name (lisply-bridge--locate link file))
         (mode (assoc-default name auto-mode-alist #'string-match-p)))
    (unless (lisply-bridge--shared-p link name)
      (lisply-bridge--refuse "%s is outside the shared project. Name a file in %s."
                             file (string-join (lisply-bridge--link-projects link) " or ")))
    (unless (or (member (file-name-extension name) '("lisp" "asd" "cl" "gdl" "gendl"))
                (and (symbolp mode)
                     (apply #'provided-mode-derived-p mode lisply-bridge--lisp-modes))
                (memq (find-buffer-visiting name) (lisply-bridge--buffers link)))
      (lisply-bridge--refuse "%s is not a Lisp file, and only those are shared." file))
    name))

(defun lisply-bridge--form-at-point ()
  "Return the bounds of the top-level form around or just before point."
  (save-excursion
    (when-let* ((start (cond ((car (nth 9 (syntax-ppss))))
                             ((nth 8 (syntax-ppss)) nil)
                             ((eq (char-after) ?\() (point))
                             ((eq (char-before) ?\)) (ignore-errors (scan-sexps (point) -1))))))
      (cons start (or (ignore-errors (scan-sexps start 1)) (point-max))))))

(defun lisply-bridge--excerpt (title start end)
  "Return TITLE and the text from START to END, with its line numbers."
  (format "%s (lines %d-%d):\n%s" title (line-number-at-pos start) (line-number-at-pos end)
          (lisply-bridge--clip (buffer-substring-no-properties start end) 3000)))

(defun lisply-bridge--describe-point ()
  "Return lines that say where point is in the current buffer."
  (save-restriction
    (widen)
    (list (format "point: %s:%d:%d" (lisply-bridge--truename buffer-file-name)
                  (line-number-at-pos) (1+ (- (point) (line-beginning-position))))
          (when-let* ((package (slime-current-package)))
            (concat "package: " (lisply-bridge--one-line (slime-pretty-package-name package))))
          (when-let* ((form (lisply-bridge--form-at-point)))
            (lisply-bridge--excerpt "form at point" (car form) (cdr form)))
          (when (use-region-p)
            (lisply-bridge--excerpt "region" (region-beginning) (region-end))))))

(defun lisply-bridge--context (link)
  "Describe what the person is looking at in the projects of LINK."
  (if-let* ((buffers (lisply-bridge--buffers link)))
      (let ((unsaved (mapconcat (lambda (buffer)
                                  (lisply-bridge--truename (buffer-file-name buffer)))
                                (seq-filter #'buffer-modified-p buffers) ", ")))
        (string-join
         (append (delq nil (with-current-buffer (car buffers) (lisply-bridge--describe-point)))
                 (list (concat "unsaved: " (if (equal unsaved "")
                                               "none"
                                             (lisply-bridge--clip unsaved 2000)))))
         "\n"))
    (format "The person has no Lisp file of %s open."
            (string-join (lisply-bridge--link-projects link) " or "))))

(defun lisply-bridge--exchange (start end)
  "Return the prompt, input and results in the REPL from START to END.
Return nil if nothing was entered.  Output and agents' echoes are left out."
  (when (text-property-not-all start end 'slime-repl-old-input nil)
    (let (parts)
      (while (< start end)
        (let ((next (next-property-change start nil end)))
          ;; A later input is an answer to the program, perhaps a password.
          (unless (or (get-text-property start 'slime-repl-output)
                      (when-let* ((input (get-text-property start 'slime-repl-old-input)))
                        (not (eq input (or (seq-some #'car parts) input)))))
            (push (cons (get-text-property start 'slime-repl-old-input)
                        (buffer-substring-no-properties start next))
                  parts))
          (setq start next)))
      (lisply-bridge--clip
       (string-trim (replace-regexp-in-string "\n\n+" "\n" (mapconcat #'cdr (nreverse parts) "")))
       800))))

(defun lisply-bridge--history (link)
  "Return the person's last inputs and results in the REPL of LINK."
  (let (exchanges)
    (when-let* ((repl (lisply-bridge--repl link)))
      (with-current-buffer repl
        (save-restriction
          (widen)
          (let* ((end (marker-position slime-repl-input-start-mark))
                 (position end))
            (while (and (> position (point-min)) (< (length exchanges) 10))
              (setq position (previous-single-property-change
                              position 'slime-repl-prompt nil (point-min)))
              (when (get-text-property position 'slime-repl-prompt)
                (when-let* ((exchange (lisply-bridge--exchange position end)))
                  (push exchange exchanges))
                (setq end position)))))))
    (if exchanges (string-join exchanges "\n") "The person has entered nothing at the REPL.")))

(defun lisply-bridge--line-start (line)
  "Return the position of LINE, or of the first if that is nil."
  (save-excursion
    (save-restriction
      (widen)
      (goto-char (point-min))
      (line-beginning-position (max 1 (or line 1))))))

(defun lisply-bridge--display-aside (position)
  "Bring POSITION of the current buffer into view, and return its window.
Never use the selected window, or move the person's point in another."
  (let* ((buffer (current-buffer))
         (others (remq (minibuffer-selected-window) (remq (selected-window) (window-list nil 0)))))
    (or (seq-find (lambda (window) (pos-visible-in-window-p position window))
                  (get-buffer-window-list buffer))
        (when-let* ((window
                     (or (seq-find (lambda (window)
                                     (equal (window-parameter window 'lisply-bridge-shown)
                                            (cons (window-buffer window) (window-point window))))
                                   others)
                         (display-buffer-pop-up-window buffer nil)
                         (seq-find (lambda (window)
                                     (not (or (window-dedicated-p window)
                                              (eq (window-buffer window) buffer))))
                                   others))))
          (set-window-buffer window buffer)
          (set-window-point window position)
          (set-window-parameter window 'lisply-bridge-shown (cons buffer position))
          window))))

(defun lisply-bridge--show (agent file line text)
  "Show the person LINE of FILE for AGENT, which may explain itself in TEXT."
  (let ((name (lisply-bridge--shared-file (lisply-bridge--agent-link agent) file))
        (enable-local-variables (and enable-local-variables :safe))
        (enable-local-eval nil))
    (with-current-buffer (or (find-buffer-visiting name)
                             (and (file-regular-p name) (find-file-noselect name t))
                             (lisply-bridge--refuse "There is no file %s. Check its name." name))
      (lisply-bridge--open-entry agent :kind "shows" :file name :line line :text text)
      (let* ((position (lisply-bridge--line-start line))
             (window (and (<= (point-min) position (point-max))
                          (lisply-bridge--display-aside position)))
             (pulse-flag nil))
        (when window
          (save-excursion
            (goto-char position)
            (pulse-momentary-highlight-region position (line-beginning-position 2) 'highlight)))
        (lisply-bridge--message "%s shows %s:%d%s" (lisply-bridge--name agent)
                                (file-name-nondirectory name) (or line 1)
                                (if text (concat ": " (lisply-bridge--one-line text 200)) ""))
        (if window "Shown." "No window could show it, so the person was told the place.")))))

(defun lisply-bridge--check-text (text)
  "Refuse a request whose TEXT is missing."
  (when (or (not (stringp text)) (string-blank-p text))
    (lisply-bridge--refuse "This needs `text`, the words for the person.")))

(defun lisply-bridge--relay (agent text)
  "Give the person TEXT from AGENT."
  (lisply-bridge--check-text text)
  (lisply-bridge--open-entry agent :kind "says" :text text)
  (lisply-bridge--message "%s: %s" (lisply-bridge--name agent) (lisply-bridge--one-line text 300))
  "Delivered.")

(defun lisply-bridge--ask (agent id text)
  "Announce the question TEXT, which is request ID of AGENT."
  (lisply-bridge--check-text text)
  (lisply-bridge--open-entry agent :id (list :question id) :kind "asks" :state :asking :text text)
  (lisply-bridge--message "%s asks (%s): %s" (lisply-bridge--name agent)
                          (lisply-bridge--key 'lisply-bridge-answer)
                          (lisply-bridge--one-line text 300)))

(defun lisply-bridge--unsaved-p (link file)
  "Return t if FILE, in a project of LINK, has unsaved edits."
  (when-let* ((buffer (find-buffer-visiting (lisply-bridge--shared-file link file))))
    (and (buffer-modified-p buffer) t)))

(defun lisply-bridge--refresh (link file)
  "Bring the buffer of FILE, in a project of LINK, in step with the disk."
  (let ((buffer (find-buffer-visiting (lisply-bridge--shared-file link file))))
    (cond ((not buffer) "It is not open in Emacs.")
          ((buffer-modified-p buffer) "Its buffer has unsaved changes, and was left alone.")
          (t (with-current-buffer buffer
               (let ((new (generate-new-buffer " *lisply-bridge file*" t))
                     (name buffer-file-name)
                     (inhibit-read-only t))
                 ;; Unlike `revert-buffer', this keeps point between two changes in place.
                 (unwind-protect
                     (save-restriction
                       (with-current-buffer new (insert-file-contents name))
                       (widen)
                       (set-visited-file-modtime)
                       (replace-buffer-contents new 0.5)
                       (set-buffer-modified-p nil))
                   (kill-buffer new))))
             "Refreshed."))))


;;;; The activity buffer

(defconst lisply-bridge--states
  '((:running "running" success)
    (:paused "paused" lisply-bridge-attention)
    (:approval "awaits approval: y approves, x declines" lisply-bridge-attention)
    (:stopped "stopped: d opens the debugger" error)
    (:input "waits for input" shadow)
    (:handed-over "in your debugger" lisply-bridge-attention)
    (:asking "waits for you: a answers" lisply-bridge-attention)
    (:failed "failed" error)
    (:continued "continued below" shadow)
    (:withdrawn "withdrawn" shadow)
    (:abandoned "abandoned" shadow))
  "The label and face of each state that an entry's heading mentions.")

(defvar lisply-bridge-activity-mode-map
  (let ((map (make-sparse-keymap)))
    (pcase-dolist (`(,key . ,command)
                   '(("n" . lisply-bridge-next) ("p" . lisply-bridge-previous)
                     ("r" . lisply-bridge-copy-to-repl)
                     ("RET" . lisply-bridge-visit) ("v" . lisply-bridge-visit)
                     ("i" . lisply-bridge-interrupt) ("k" . lisply-bridge-cancel)
                     ("d" . lisply-bridge-debug)
                     ("y" . lisply-bridge-approve) ("x" . lisply-bridge-decline)
                     ("a" . lisply-bridge-answer)
                     ("P" . lisply-bridge-pause) ("R" . lisply-bridge-resume)
                     ("A" . lisply-bridge-toggle-approval) ("s" . lisply-bridge-status)))
      (define-key map (kbd key) command))
    map)
  "Keymap of the activity buffer.")

(define-derived-mode lisply-bridge-activity-mode special-mode "Activity"
  "Show what the agents do in the shared image, as they do it.
A key acts on the entry at point or, at the end of the buffer, on the
entry that it applies to.

\\{lisply-bridge-activity-mode-map}"
  (buffer-disable-undo)
  (setq-local revert-buffer-function (lambda (&rest _) (lisply-bridge-activity)))
  (setq-local scroll-conservatively 101)
  ;; A narrow window's mode line has no room for our status.
  (setq header-line-format
        '("" lisply-bridge--mode-line " ? keys  r to REPL  v visit  i interrupt  P pause")))

(defun lisply-bridge--activity-buffer ()
  "Return the activity buffer, making it if need be."
  (or (get-buffer lisply-bridge--activity-name)
      (with-current-buffer (get-buffer-create lisply-bridge--activity-name)
        (lisply-bridge-activity-mode)
        (when-let* ((link (car lisply-bridge--links)))
          (setq default-directory
                (file-name-as-directory (car (lisply-bridge--link-projects link)))))
        (current-buffer))))

(defun lisply-bridge--fontify (code)
  "Return CODE with the faces of `lisp-mode'."
  ;; Reuse one buffer: Emacs 28 gets slower with each new buffer that it parses.
  (with-current-buffer (get-buffer-create " *lisply-bridge faces*" t)
    (unless (derived-mode-p 'lisp-mode)
      (delay-mode-hooks (lisp-mode)))
    (erase-buffer)
    (insert code)
    (ignore-errors (font-lock-ensure))
    (buffer-string)))

(defun lisply-bridge--heading (entry)
  "Return the first line of ENTRY."
  (pcase-let* (((cl-struct lisply-bridge--entry agent id kind state package file line time) entry)
               (`(,label ,face) (alist-get state lisply-bridge--states)))
    (string-replace
     "\n" " "
     (concat (propertize (format-time-string "%T " time) 'face 'shadow)
             (propertize (lisply-bridge--name agent) 'face 'lisply-bridge-agent)
             (propertize (concat " " kind
                                 (and (integerp id) (format " %d" id))
                                 (and package (concat " in " package))
                                 (and file (concat " " (file-name-nondirectory file)))
                                 (and file line (format ":%d" line)))
                         'face 'shadow)
             (and label (propertize (format " [%s]" label) 'face face))))))

(defun lisply-bridge--body (entry)
  "Return the code of ENTRY, or the words of a note or question."
  (let ((code (lisply-bridge--entry-code entry)))
    (when-let* ((text (or code (lisply-bridge--entry-text entry)))
                ((not (string-blank-p text))))
      (concat (funcall (if code #'lisply-bridge--fontify #'identity)
                       (lisply-bridge--clip (string-trim-right text) 100000))
              "\n"))))

(defun lisply-bridge--draw (entry &optional text run-on)
  "Bring ENTRY up to date in the activity buffer, and add TEXT to it.
TEXT starts on a fresh line unless RUN-ON is non-nil."
  (with-current-buffer (lisply-bridge--activity-buffer)
    (let ((inhibit-read-only t)
          (head (lisply-bridge--entry-head entry))
          (tail (lisply-bridge--entry-tail entry))
          (following (eobp))
          (followers (seq-filter (lambda (window) (= (window-point window) (point-max)))
                                 (get-buffer-window-list nil nil t))))
      (cl-flet ((put (&rest texts)
                  (insert (propertize (apply #'concat texts) 'lisply-bridge-entry entry))))
        (save-excursion
          (save-restriction
            (widen)
            (cond ((not (and (marker-buffer head)
                             (eq (get-text-property head 'lisply-bridge-entry) entry)))
                   ;; It is new, or was trimmed away, or the buffer was killed.
                   (goto-char (point-max))
                   (set-marker head (point))
                   (put (lisply-bridge--heading entry) "\n" (lisply-bridge--body entry) "\n")
                   (set-marker tail (1- (point))))
                  ((not run-on)
                   (goto-char head)
                   (let ((old-end (goto-char (line-end-position))))
                     (put (lisply-bridge--heading entry))
                     (delete-region head old-end))))
            (when text
              (goto-char tail)
              (put (unless (or run-on (bolp)) "\n") text)
              (set-marker tail (point)))
            (lisply-bridge--trim))))
      (when following (goto-char (point-max)))
      (dolist (window followers) (set-window-point window (point-max)))
      (set-buffer-modified-p nil))))

(defun lisply-bridge--trim ()
  "Drop the oldest entries if the activity buffer has grown too large."
  (when (> (buffer-size) lisply-bridge--activity-limit)
    (delete-region (point-min)
                   (next-single-property-change
                    (- (point-max) (/ (* 3 lisply-bridge--activity-limit) 4))
                    'lisply-bridge-entry nil (point-max)))))

;;;###autoload
(defun lisply-bridge-activity ()
  "Show what the agents evaluate and edit, as it happens."
  (interactive)
  (mapc #'lisply-bridge--draw (lisply-bridge--entries))
  (pop-to-buffer (lisply-bridge--activity-buffer)))

(defun lisply-bridge-next ()
  "Move to the next entry."
  (interactive nil lisply-bridge-activity-mode)
  (goto-char (next-single-property-change (point) 'lisply-bridge-entry nil (point-max))))

(defun lisply-bridge-previous ()
  "Move to the start of this entry, or of the one before."
  (interactive nil lisply-bridge-activity-mode)
  (goto-char (previous-single-property-change (point) 'lisply-bridge-entry nil (point-min))))

(defun lisply-bridge--entry-with (slot what)
  "Return the entry at point, for which the function SLOT must give WHAT.
At the end of the buffer, return the last such entry."
  (save-excursion
    (cl-flet ((here ()
                (when-let* ((entry (get-text-property (point) 'lisply-bridge-entry)))
                  (and (funcall slot entry) entry))))
      (when (eobp)
        (while (not (or (here) (bobp))) (lisply-bridge-previous)))
      (or (here) (user-error "No %s here" what)))))

(defun lisply-bridge--choose (what &rest states)
  "Return the open entry in one of STATES that the person means.
That is the one at point, the only one, or the one they name.  WHAT
describes such an entry."
  (let ((entries (apply #'lisply-bridge--entries states))
        (here (get-text-property (point) 'lisply-bridge-entry)))
    (cond (here (or (car (memq (lisply-bridge--find-entry (lisply-bridge--entry-agent here)
                                                          (lisply-bridge--entry-id here))
                               entries))
                    (user-error "The entry at point is not a %s" what)))
          ((null entries) (user-error "There is no %s" what))
          ((null (cdr entries)) (car entries))
          (t (let ((choices (seq-map-indexed
                             (lambda (entry index)
                               (cons (format "%d %s: %s" (1+ index)
                                             (lisply-bridge--name
                                              (lisply-bridge--entry-agent entry))
                                             (lisply-bridge--summary entry))
                                     entry))
                             entries)))
               (cdr (assoc (completing-read "Which one: " choices nil t nil nil (caar choices))
                           choices)))))))

(defun lisply-bridge--summary (entry)
  "Return a one-line summary of ENTRY."
  (lisply-bridge--one-line
   (or (lisply-bridge--entry-code entry) (lisply-bridge--entry-text entry) "")))

(defun lisply-bridge--entry-link (entry)
  "Return the link to the image of ENTRY or, if that is gone, the current one."
  (or (car (memq (lisply-bridge--agent-link (lisply-bridge--entry-agent entry))
                 lisply-bridge--links))
      (lisply-bridge--current-link)))

(defun lisply-bridge-copy-to-repl ()
  "Put the code at point into the REPL, unsent.
If you have begun to type there, put it on the kill ring instead."
  (interactive nil lisply-bridge-activity-mode)
  (let* ((entry (lisply-bridge--entry-with #'lisply-bridge--entry-code "code"))
         (code (string-trim (lisply-bridge--entry-code entry)))
         (package (lisply-bridge--entry-package entry)))
    (pop-to-buffer (or (lisply-bridge--repl (lisply-bridge--entry-link entry))
                       (user-error "This connection has no REPL")))
    (if (< slime-repl-input-start-mark (point-max))
        (progn (kill-new code)
               (lisply-bridge--message "You were typing here, so the code is on the kill ring"))
      (goto-char (point-max))
      (insert code)
      (unless (member package (list nil (slime-lisp-package)))
        (lisply-bridge--message "The agent read this in package %s" package)))))

(defun lisply-bridge-visit ()
  "Visit the file of the entry at point, or else the definition in its code."
  (interactive nil lisply-bridge-activity-mode)
  (cl-flet ((defined (entry)
              (when-let* ((code (lisply-bridge--entry-code entry))
                          ((string-match "^(def[^ \t\n]*[ \t\n]+\\([^ \t\n()]+\\)" code)))
                (match-string 1 code))))
    (let* ((entry (lisply-bridge--entry-with
                   (lambda (entry) (or (lisply-bridge--entry-file entry) (defined entry)))
                   "source"))
           (link (lisply-bridge--entry-link entry)))
      (if-let* ((file (lisply-bridge--entry-file entry)))
          (let ((name (lisply-bridge--locate link file)))
            (when (or (file-remote-p name) (not (file-exists-p name)))
              (user-error "There is no file %s on this machine" name))
            (find-file-other-window name)
            (goto-char (lisply-bridge--line-start (lisply-bridge--entry-line entry))))
        (let ((slime-buffer-package (lisply-bridge--entry-package entry))
              (slime-dispatching-connection (lisply-bridge--link-connection link)))
          (slime-edit-definition-other-window (defined entry)))))))


;;;; Controlling the agents' jobs

(defun lisply-bridge--control (entry verb &rest fields)
  "Send VERB, with FIELDS, to the agent about the job of ENTRY."
  (apply #'lisply-bridge--tell (lisply-bridge--entry-agent entry)
         verb :id (lisply-bridge--entry-id entry) fields))

(defun lisply-bridge-interrupt ()
  "Stop an agent's running job in the agent's debugger."
  (interactive)
  (lisply-bridge--control (lisply-bridge--choose "running job" :running :input) :interrupt))

(defun lisply-bridge-cancel ()
  "Abort an agent's job."
  (interactive)
  (lisply-bridge--control (lisply-bridge--choose "job in progress" :running :input :stopped
                                                 :paused :approval :handed-over)
                          :cancel))

(defun lisply-bridge-debug ()
  "Open an agent's job in SLDB, interrupting it if it is running.
There, restart 0 hands it back, and the agent learns of any other choice."
  (interactive)
  (lisply-bridge--control (lisply-bridge--choose "running or stopped job" :running :input :stopped)
                          :debug))

(defun lisply-bridge-approve ()
  "Let the job that awaits your approval run."
  (interactive)
  (let ((entry (lisply-bridge--choose "job that awaits approval" :approval)))
    (lisply-bridge--control entry :approve)
    (lisply-bridge--message "Approved %s" (lisply-bridge--summary entry))))

(defun lisply-bridge-decline (&optional reason)
  "Refuse the job that awaits your approval, and tell the agent the REASON.
Interactively, ask for it."
  (interactive (list 'ask))
  (let ((entry (lisply-bridge--choose "job that awaits approval" :approval)))
    (lisply-bridge--control entry :decline
                            :reason (if (eq reason 'ask)
                                        (read-string "Reason for the agent (optional): ")
                                      (or reason "")))))

(defun lisply-bridge-answer (&optional answer)
  "Give ANSWER to an agent's question.  If it is nil, ask for it."
  (interactive)
  (let* ((entry (lisply-bridge--choose "question" :asking))
         (answer (or answer (read-string (format "%s " (lisply-bridge--one-line
                                                        (lisply-bridge--entry-text entry) 300))))))
    (unless (eq (lisply-bridge--entry-state entry) :asking)
      (kill-new answer)
      (user-error "The agent no longer waits; your answer is on the kill ring"))
    (lisply-bridge--tell (lisply-bridge--entry-agent entry)
                         :reply :id (cadr (lisply-bridge--entry-id entry))
                         :result (list :text answer))
    (lisply-bridge--close-entry
     entry :finished (propertize (format "You: %s\n" answer) 'face 'lisply-bridge-result))
    (lisply-bridge--update)))

(defun lisply-bridge--describe-mode (mode)
  "Return what MODE means for the agents."
  (pcase mode
    (:paused "Agents are paused: what runs goes on, and new work waits")
    (:approval "Agents need your approval for each evaluation")
    (_ "Agents work freely")))

(defun lisply-bridge--send-mode (link)
  "Tell the image of LINK which mode the person now wants."
  (lisply-bridge--enqueue
   link
   (lisply-bridge--form "set-mode" (cond ((lisply-bridge--link-paused link) :paused)
                                         ((lisply-bridge--link-approval link) :approval)
                                         (t :free)))
   (lambda (mode) (lisply-bridge--message "%s" (lisply-bridge--describe-mode mode)))))

(defun lisply-bridge-pause ()
  "Make the agents' new work wait until `lisply-bridge-resume'."
  (interactive)
  (let ((link (lisply-bridge--current-link)))
    (setf (lisply-bridge--link-paused link) t)
    (lisply-bridge--send-mode link)))

(defun lisply-bridge-resume ()
  "Let the agents go on, as they did before `lisply-bridge-pause'."
  (interactive)
  (let ((link (lisply-bridge--current-link)))
    (setf (lisply-bridge--link-paused link) nil)
    (lisply-bridge--send-mode link)))

(defun lisply-bridge-toggle-approval ()
  "Require your approval of each of the agents' evaluations, or stop doing so.
This is a courtesy between partners, not a sandbox."
  (interactive)
  (let* ((link (lisply-bridge--current-link))
         (approval (cl-callf not (lisply-bridge--link-approval link))))
    (if (lisply-bridge--link-paused link)
        (lisply-bridge--message "Approval will be %s when you resume" (if approval "on" "off"))
      (lisply-bridge--send-mode link))))

(defun lisply-bridge-offer ()
  "Offer the agents the debugger in this SLDB buffer, for one to take over."
  (interactive nil sldb-mode)
  (unless (derived-mode-p 'sldb-mode)
    (user-error "Use this in the SLDB buffer that you want to offer"))
  (unless (memq (process-get (slime-connection) 'lisply-bridge-link) lisply-bridge--links)
    (user-error "This image is not shared; %s shares it" (lisply-bridge--key 'lisply-bridge-start)))
  ;; Not queued, as this thread may be busy for long.
  (lisply-bridge--send
   (slime-connection) slime-current-thread (lisply-bridge--form "offer")
   (lambda (_value problem)
     (lisply-bridge--message
      "%s" (or problem "Offered; an agent may now take this debugger over")))))


;;;; The mode line and the status buffer

(defvar lisply-bridge--mode-line nil
  "What the mode line says about the agents.")
(put 'lisply-bridge--mode-line 'risky-local-variable t)

(defun lisply-bridge--mode-line-text ()
  "Return the text for the mode line."
  (cl-flet ((jobs (label face &rest states)
              (when-let* ((entries (apply #'lisply-bridge--entries states)))
                (propertize (format "%d %s" (length entries) label) 'face face)))
            (mode (mode label)
              (and (cl-find mode lisply-bridge--links :key #'lisply-bridge--link-mode) label)))
    (propertize
     (format "Lisply[%s] "
             (string-join
              (delq nil (list (if (lisply-bridge--starting-p)
                                  "starting"
                                (lisply-bridge--count (length (lisply-bridge--agents)) "agent"))
                              (jobs "asking" 'mode-line-emphasis :asking)
                              (or (jobs "to approve" 'mode-line-emphasis :approval)
                                  (mode :approval "approval"))
                              (mode :paused (propertize "paused" 'face 'mode-line-emphasis))
                              (jobs "running" nil :running :input)
                              (jobs "stopped" 'mode-line-emphasis :stopped :handed-over)))
              ", "))
     'help-echo "mouse-1: show the agents' activity"
     'mouse-face 'mode-line-highlight
     'local-map (make-mode-line-mouse-map 'mouse-1 #'lisply-bridge-activity))))

(defun lisply-bridge--update ()
  "Bring the mode line and the status buffer up to date."
  (let ((text (and (or lisply-bridge--links (lisply-bridge--starting-p))
                   (lisply-bridge--mode-line-text))))
    (unless (equal text lisply-bridge--mode-line)
      (setq lisply-bridge--mode-line text)
      (add-to-list 'mode-line-misc-info '(lisply-bridge--mode-line lisply-bridge--mode-line))
      (force-mode-line-update t)))
  (when-let* ((buffer (get-buffer lisply-bridge--status-name)))
    (with-current-buffer buffer (lisply-bridge--draw-status))))

(defun lisply-bridge--insert-link (link)
  "Insert the status of LINK."
  (let ((connection (lisply-bridge--link-connection link)))
    (insert (propertize (lisply-bridge--lisp-name connection) 'face 'bold)
            (format ", pid %s, on 127.0.0.1:%d\n"
                    (slime-pid connection) (lisply-bridge--link-port link))))
  (dolist (project (lisply-bridge--link-projects link))
    (insert "Shared for " (abbreviate-file-name project) "\n"))
  (insert (lisply-bridge--describe-mode (lisply-bridge--link-mode link)) "\n\n"
          (lisply-bridge--count (length (lisply-bridge--link-agents link)) "agent") "\n")
  (dolist (agent (reverse (lisply-bridge--link-agents link)))
    (insert "  " (propertize (lisply-bridge--name agent) 'face 'lisply-bridge-agent) "\n")
    (dolist (entry (lisply-bridge--agent-entries agent))
      (insert (format "    %-12s%s\n" (substring (symbol-name (lisply-bridge--entry-state entry)) 1)
                      (lisply-bridge--summary entry)))))
  (insert "\n"))

(defun lisply-bridge--draw-status (&rest _)
  "Fill the current buffer with the status of all shared images."
  (let ((inhibit-read-only t)
        (position (point)))
    (erase-buffer)
    (when (lisply-bridge--starting-p)
      (insert "A Lisp is starting.\n\n"))
    (mapc #'lisply-bridge--insert-link lisply-bridge--links)
    (when (zerop (buffer-size))
      (insert "No image is shared. " (lisply-bridge--key 'lisply-bridge-start) " shares one.\n"))
    (set-buffer-modified-p nil)
    (goto-char position)))

;;;###autoload
(defun lisply-bridge-status ()
  "Show which images are shared, with whom, and what is going on in them."
  (interactive)
  (pop-to-buffer lisply-bridge--status-name)
  (special-mode)
  (buffer-disable-undo)
  (setq-local revert-buffer-function #'lisply-bridge--draw-status)
  (lisply-bridge--draw-status))


;;;; The listener

;; BEGIN GENERATED by scripts/generate from swank_bridge/runtime/listener.lisp
(defconst lisply-bridge--listener-source "\
\;;;; A SWANK listener on loopback that requires a secret and survives bad clients.
\;;;;
\;;;; SWANK's own listener stops for good at a port probe or a wrong secret. This one reads each
\;;;; greeting on a thread of its own, and hands SWANK only the clients that pass. It is also where
\;;;; Emacs and the agents' runtimes, of whatever version, find each other.
\;;;;
\;;;; lisply-bridge.el carries a copy of this file, which scripts/generate keeps current.

\(defpackage #:swank-bridge-listener
  (:use #:common-lisp)
  (:export #:start #:stop #:clients #:serve-alone
           #:join #:leave #:set-mode #:tell #:offer
           #:*partners* #:*mode* #:*offers*))

\(in-package #:swank-bridge-listener)

\(defvar *socket* nil)
\(defvar *port* nil)
\(defvar *secret* nil)
\(defvar *thread* nil)
\(defvar *agents* '() \"The agents' connections. SWANK's list holds only the people's.\")
\(defvar *lock* (swank/backend:make-lock :name \"swank-bridge listener\"))

\(defmacro with-lock (&body body)
  `(swank/backend:call-with-lock-held *lock* (lambda () ,@body)))

\(defun clients ()
  (append *agents* swank::*connections*))

\;;; Pairing

\(defvar *partners* '() \"(connection . channel) of each Emacs that has joined, newest first.\")
\(defvar *mode* :free \"What the person allows: :FREE, :PAUSED or :APPROVAL.\")
\(defvar *offers* '() \"(thread . condition) of each debugger that is offered to the agents.\")

\(defun tell (agent message)
  \"Give MESSAGE to the agent with this number or, if that is NIL, to all.\"
  (dolist (package (list-all-packages))
    (let ((hear (and (eql 0 (search \"SWANK-BRIDGE-\" (package-name package)))
                     (find-symbol \"HEAR-PERSON\" package))))
      (when (and hear (fboundp hear))
        (funcall hear agent message)))))

\(defun announce ()
  (tell nil (list :partners :count (length *partners*) :mode *mode*))
  (loop for (connection . channel) in *partners*
        do (let ((swank::*emacs-connection* connection)
                 (swank::*send-counter* 0))
             (swank::send-to-emacs `(:channel-send ,channel (:mode ,*mode*))))))

\(defun join (channel)
  \"Have the agents report to this Emacs, on CHANNEL.\"
  (with-lock
    (pushnew 'forget swank::*connection-closed-hook*)
    (setf *partners* (acons swank::*emacs-connection* channel
                            (remove swank::*emacs-connection* *partners* :key #'car)))
    (announce)
    *mode*))

\(defun leave (&optional (connection swank::*emacs-connection*))
  (with-lock
    (when (assoc connection *partners*)
      (unless (setf *partners* (remove connection *partners* :key #'car))
        (setf *mode* :free
              *offers* '()))
      (announce))))

\(defun set-mode (mode)
  (check-type mode (member :free :paused :approval))
  (with-lock
    (setf *mode* mode)
    (announce)
    mode))

\(defun offer ()
  \"Offer the agents the debugger that this thread is in.\"
  (let ((thread (swank/backend:current-thread)))
    (with-lock
      (setf *offers* (acons thread swank::*swank-debugger-condition*
                            (remove-if (lambda (other)
                                         (or (eq other thread)
                                             (not (swank/backend:thread-alive-p other))))
                                       *offers* :key #'car))))
    (tell nil (list :offer :thread (swank/backend:thread-id thread)
                           :type (symbol-name (class-name
                                               (class-of swank::*swank-debugger-condition*)))))))

\(defun forget (connection)
  (with-lock (setf *agents* (remove connection *agents*)))
  (leave connection))

\;;; When SLIME leaves, SWANK points the global streams at the newest connection. If that has no
\;;; REPL yet, they become NIL, and the next thread to print kills SBCL. Our hook runs before that.

\(defun repl-symbol (name)
  (find-symbol (string name) :swank-repl))

\(defun pass-on-global-streams (closed)
  (let ((holder (repl-symbol :*global-stdio-connection*))
        (successor (find-if #'swank::connection.user-output swank::*connections*)))
    (when (eq closed (symbol-value holder))
      (funcall (repl-symbol :revert-global-io-redirection))
      (set holder nil)
      (when successor
        (funcall (repl-symbol :maybe-redirect-global-io) successor)))))

\(defun guard-global-streams ()
  (with-lock
    (unless (member 'pass-on-global-streams swank::*connection-closed-hook*)
      ;; The first REPL would add SWANK's own hook, in front of ours.
      (swank:swank-require :swank-repl)
      (pushnew (repl-symbol :update-redirection-after-close) swank::*connection-closed-hook*)
      (push 'pass-on-global-streams swank::*connection-closed-hook*))))

\;;; Listening

\(defun threads-p ()
  (eq (swank/backend:preferred-communication-style) :spawn))

\(defun read-greeting (stream)
  \"The first packet, if it comes soon and is short.\"
  (flet ((text (length)
           (let ((octets (make-array length :element-type '(unsigned-byte 8))))
             #+clisp (assert (socket:socket-status (cons stream :input) 2)) ; others are waiting
             (assert (= length (read-sequence octets stream)))
             (swank/backend:utf8-to-string octets))))
    (handler-case
        (progn (swank/backend:set-stream-timeout stream 10)
               (let ((length (parse-integer (text 6) :radix 16)))
                 (when (<= 1 length 1024)
                   (prog1 (text length)
                     (swank/backend:set-stream-timeout stream nil)))))
      (serious-condition () nil))))

\(defun same-secret-p (given secret)
  \"Compare in a time that does not tell how much was right.\"
  (and given secret
       (= (length given) (length secret))
       (zerop (reduce #'logior (map 'list (lambda (a b) (logxor (char-code a) (char-code b)))
                                    given secret)))))

\(defun serve (connection)
  (if (threads-p)
      (swank::serve-requests connection)
      (swank::handle-requests connection))) ; SWANK would run a REPL on our standard input too

\(defun admit (socket stream)
  (let ((greeting (read-greeting stream))
        (style (and (threads-p) :spawn)))
    (cond ((same-secret-p greeting (and *secret* (concatenate 'string \"agent \" *secret*)))
           ;; Made by hand, so that SWANK neither lists it nor resets the debugger hook.
           (let ((connection (funcall (if style
                                          'swank::make-multithreaded-connection
                                          'swank::make-singlethreaded-connection)
                                      :socket socket :socket-io stream :communication-style style
                                      ;; An agent has no use for a search of them for macros.
                                      :indentation-cache-packages (list-all-packages))))
             (with-lock (push connection *agents*))
             (serve connection)))
          ((or (same-secret-p greeting *secret*)
               (same-secret-p greeting (ignore-errors (swank::slime-secret))))
           (when style
             (ignore-errors (guard-global-streams))) ; this SWANK may have no contribs
           (serve (swank::make-connection socket stream style)))
          (t (close stream :abort t)))))

\(defun accept (socket)
  (handler-case (swank/backend:accept-connection socket :external-format nil :buffering t)
    (error () (sleep 0.1))))            ; out of descriptors, perhaps

\(defun accept-clients (socket)
  (loop while (eq socket *socket*)
        do (let ((stream (accept socket)))
             (when stream
               (ignore-errors
                (swank/backend:spawn (lambda () (ignore-errors (admit socket stream)))
                                     :name \"swank-bridge greeter\"))))))

\(defun serve-alone ()
  \"In a Lisp without threads, serve one client after another, for ever.\"
  (loop (let ((stream (accept *socket*)))
          (when stream
            (admit *socket* stream)))))

\(defun start (secret)
  \"Listen, unless we do already. Return the port and the secret that is in force.\"
  (with-lock
    (unless *socket*
      (let ((socket (swank/backend:create-socket \"127.0.0.1\" 0 :backlog 64)))
        (swank::init-log-output)
        (pushnew 'forget swank::*connection-closed-hook*)
        (setf *socket* socket
              *port* (swank/backend:local-port socket)
              *secret* secret
              *thread* (and (threads-p)
                            (swank/backend:spawn (lambda () (accept-clients socket))
                                                 :name \"swank-bridge listener\")))))
    (list *port* *secret*)))

\(defun stop ()
  \"Stop listening and send the agents away. People stay connected.\"
  (let ((socket (with-lock (shiftf *socket* nil))))
    (when socket
      (setf *secret* nil)
      (ignore-errors (swank/backend:kill-thread *thread*))
      (ignore-errors (swank/backend:close-socket socket))))
  (tell nil '(:withdrawn))
  (leave)
  ;; They leave when they hear that. One that has not, a moment later, is cut off.
  (let ((agents *agents*))
    (swank/backend:spawn (lambda ()
                           (sleep 0.5)
                           (dolist (connection (intersection agents *agents*))
                             (swank::close-connection connection nil nil)))
                         :name \"swank-bridge disconnect\"))
  nil)
"
  "The Common Lisp that lets agents into an image.")
;; END GENERATED

(provide 'lisply-bridge)

;;; lisply-bridge.el ends here
