;;; lisply-bridge.el --- Share a live Lisp image with an AI agent  -*- lexical-binding: t; -*-

;; Version: 0.1.0
;; Package-Requires: ((emacs "28.1"))
;; Keywords: lisp, tools
;; URL: https://example.org/swank-bridge

;;; Commentary:

;; The person's side of swank-bridge, an MCP server for live Lisp images.
;;
;; It needs SLIME 2.27 or later, or else SLY.
;;
;; M-x lisply-bridge-start puts you and the project's agents into one
;; image: the one you are connected to, else the one an agent has, else
;; a new one.  M-x lisply-bridge-send hands them a task, and so does F in
;; the debugger.  M-x lisply-bridge-activity shows what they do, and M-x
;; lisply-bridge-changes lets you keep or revert what they have changed.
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
(require 'diff-mode)
(require 'json)
(require 'project)
(require 'pulse)
(require 'seq)
(require 'subr-x)

(declare-function agent-shell-insert "ext:agent-shell")
(declare-function claude-code-ide-send-prompt "ext:claude-code-ide")
(declare-function eca-chat-send-prompt "ext:eca-chat")
(declare-function gptel-send "ext:gptel")

(defvar lisply-bridge--listener-source)


;;;; Options

(defgroup lisply-bridge nil
  "Share a live Lisp image with an AI agent."
  :group 'lisp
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

(defcustom lisply-bridge-ide nil
  "Whether to work with SLIME or with SLY, or nil for the one in use."
  :type '(choice (const :tag "The one in use" nil) (const slime) (const sly)))

(defcustom lisply-bridge-initial-mode 'free
  "What agents may do in an image for which nobody has chosen yet.
With `careful', they ask before they replace a definition of yours, reset
a variable, reload or exit.  With `approval', they ask before everything."
  :type '(choice (const free) (const careful) (const approval) (const paused)))

(defcustom lisply-bridge-send-functions nil
  "Functions that wake an idle agent, once you have sent a request.
Each gets a prompt for the agent, and runs in the project's folder."
  :type 'hook
  :options '(lisply-bridge-wake-agent-shell lisply-bridge-wake-claude-code-ide
                                            lisply-bridge-wake-eca lisply-bridge-wake-gptel))

(defcustom lisply-bridge-attention-functions nil
  "Functions to call when an agent needs you, with a line that says why.
That is for an approval, a question, or a debugger that it hands over.
They must not prompt."
  :type 'hook)

(defface lisply-bridge-agent '((t :inherit font-lock-function-name-face :weight bold))
  "Face for an agent's name.")

(defface lisply-bridge-output '((t :inherit font-lock-string-face))
  "Face for what an agent's code prints.")

(defface lisply-bridge-result '((t :inherit font-lock-constant-face))
  "Face for what an agent's code returns.")

(defface lisply-bridge-attention '((t :inherit warning))
  "Face for whatever waits for you.")


;;;; SLIME or SLY

;; The rest of this file uses SLIME's names, through the three macros
;; below.  All that differs in more than a name is in this section.

(defun lisply-bridge--ide ()
  "Return `slime' or `sly', or nil if neither is installed."
  (cond (lisply-bridge-ide)
        ((bound-and-true-p slime-net-processes) 'slime)
        ((featurep 'sly) 'sly)
        ((featurep 'slime) 'slime)
        ((memq 'sly-editing-mode lisp-mode-hook) 'sly)
        ((locate-library "slime") 'slime)
        ((locate-library "sly") 'sly)))

(defun lisply-bridge--sly-p ()
  "Return non-nil if we work with SLY."
  (eq (lisply-bridge--ide) 'sly))

(defun lisply-bridge--require-ide ()
  "Load SLIME or SLY."
  (require (or (lisply-bridge--ide) (user-error "This needs SLIME or SLY; install one of them"))))

(defun lisply-bridge--symbol (name)
  "Return the symbol that stands for NAME, one of SLIME's or SWANK's."
  (cond ((not (lisply-bridge--sly-p)) name)
        ((alist-get name '((slime-lisp-options . sly--read-interactive-args)
                           (slime-pretty-package-name . sly--pretty-package-name)
                           (slime-repl-prompt . sly-mrepl--prompt)
                           (slime-setup . sly--setup-contribs)
                           (slime-stack-eval-tags . sly--stack-eval-tags))))
        (t (intern (replace-regexp-in-string
                    "\\`\\(slime\\|sldb\\|swank\\)"
                    (lambda (word) (pcase word ("slime" "sly") ("sldb" "sly-db") (_ "slynk")))
                    (symbol-name name))))))

(defmacro lisply-bridge--call (name &rest arguments)
  "Call SLIME's function NAME, or SLY's, on ARGUMENTS."
  `(funcall (lisply-bridge--symbol ',name) ,@arguments))

(defmacro lisply-bridge--get (name)
  "Return the value of SLIME's variable NAME, or of SLY's."
  `(symbol-value (lisply-bridge--symbol ',name)))

(defmacro lisply-bridge--let (bindings &rest body)
  "Run BODY with BINDINGS of SLIME's variables, or of SLY's."
  (declare (indent 1))
  `(cl-progv (mapcar #'lisply-bridge--symbol ',(mapcar #'car bindings))
       (list ,@(mapcar #'cadr bindings))
     ,@body))

(defun lisply-bridge--server ()
  "Return the package of the Lisp's side of our IDE, and the file to load it by.
The name is a string, since Slynk respells any symbol that has SWANK in it."
  (if (lisply-bridge--sly-p)
      (list "SLYNK" (expand-file-name "slynk-loader.lisp" (lisply-bridge--call sly-slynk-path)))
    (list "SWANK" (expand-file-name (lisply-bridge--get slime-backend)
                                    (lisply-bridge--get slime-path)))))

(defun lisply-bridge--contribs-form ()
  "Return a form to load the Lisp's side of the IDE's contribs."
  (if (lisply-bridge--sly-p)
      (let ((modules (lisply-bridge--get sly-contrib--required-slynk-modules)))
        `(cl:progn (slynk:slynk-add-load-paths (cl:quote ,(seq-uniq (mapcar #'cadr modules))))
                   (slynk:slynk-require
                    (cl:quote ,(mapcar (lambda (module) (symbol-name (car module))) modules)))))
    `(swank:swank-require (cl:quote ,(lisply-bridge--get slime-required-modules)))))

(defun lisply-bridge--close (connection)
  "Close CONNECTION."
  (apply (lisply-bridge--symbol 'slime-net-close) connection
         (and (lisply-bridge--sly-p) '("Closed by lisply-bridge"))))

(defun lisply-bridge--repl-of (connection)
  "Return the REPL buffer of CONNECTION, if there is one."
  (let* ((find (if (lisply-bridge--sly-p) 'sly-mrepl--find-buffer 'slime-connection-output-buffer))
         (buffer (and (fboundp find) (funcall find connection))))
    (and (buffer-live-p buffer) buffer)))

(defun lisply-bridge--repl-thread-p (connection thread)
  "Return non-nil if THREAD of CONNECTION is a REPL that is never in a request."
  (and (lisply-bridge--sly-p) (fboundp 'sly-mrepl--find-buffer)
       (lisply-bridge--call sly-mrepl--find-buffer connection thread)))

(defun lisply-bridge--repl-input-start ()
  "Return the start of the unsent input in this REPL buffer."
  (marker-position (if (lisply-bridge--sly-p)
                       (lisply-bridge--call sly-mrepl--mark)
                     (lisply-bridge--get slime-repl-input-start-mark))))

(defun lisply-bridge--repl-in-p (package)
  "Return non-nil if this REPL buffer is in PACKAGE."
  (equal (downcase package)
         (downcase (or (if (lisply-bridge--sly-p)
                           (lisply-bridge--call sly-current-package)
                         (lisply-bridge--call slime-lisp-package))
                       ""))))

(defun lisply-bridge--repl-part (start end)
  "Say what this REPL buffer has from START to END, a run of equal properties.
That is `input', `other' for output and the like, or nil for a prompt or result."
  (cl-flet ((has (property) (get-text-property start property)))
    (cond ((or (has 'slime-repl-old-input) (eq (has 'field) 'sly-mrepl-input)) 'input)
          ((if (lisply-bridge--sly-p)
               (not (or (has 'sly-mrepl--prompt) (has 'sly-mrepl--result)
                        (string-blank-p (buffer-substring start end))))
             (has 'slime-repl-output))
           'other))))

(defun lisply-bridge--repl-emit (text)
  "Put TEXT on lines of its own above the prompt of this REPL buffer."
  (if (lisply-bridge--sly-p)
      (lisply-bridge--call sly-mrepl--insert-output text)
    (lisply-bridge--let ((slime-repl-popup-on-output nil))
      (lisply-bridge--call
       slime-repl-emit
       (if (memq (char-before (lisply-bridge--get slime-output-end)) '(nil ?\n))
           text
         (concat "\n" text))))))

(defun lisply-bridge--object-form ()
  "Return a form for the Lisp object at point, or in this inspector, or nil."
  (cl-flet* ((near (property)
               (or (get-char-property (point) property)
                   (get-char-property (max (point-min) (1- (point))) property)))
             (part (property) (or (near property) (get-text-property (point-min) property))))
    (cond ((derived-mode-p 'slime-inspector-mode)
           `(swank:inspector-nth-part ,(part 'slime-part-number)))
          ((derived-mode-p 'sly-inspector-mode)
           (let ((name (lisply-bridge--get sly--this-inspector-name)))
             `(slynk:eval-for-inspector ,name ,name (cl:quote slynk:inspector-nth-part)
                                        ,@(part 'part-args))))
          ((derived-mode-p 'sly-mrepl-mode)
           (when (near 'sly-mrepl--result)
             `(slynk::with-listener-bindings
                  (slynk::find-channel ,(lisply-bridge--get sly-mrepl--remote-channel))
                (slynk-mrepl::mrepl-get-object-from-history ,@(near 'part-args)))))
          ((fboundp 'slime-presentation-around-or-before-point)
           (when-let* ((presentation (car (lisply-bridge--call
                                           slime-presentation-around-or-before-point (point)))))
             `(swank:lookup-presented-object-or-lose
               (cl:quote ,(lisply-bridge--call slime-presentation-id presentation))))))))

(when (lisply-bridge--ide)
  (require (lisply-bridge--ide) nil t))


;;;; State

(cl-defstruct (lisply-bridge--link (:constructor lisply-bridge--make-link) (:copier nil))
  "This package's state for one SLIME connection."
  connection channel
  calls                      ; not yet answered; the first has been sent
  port projects agents
  launched                   ; whether the swank-bridge program started the Lisp
  person                     ; an agent that stands for the person, and has their requests
  mode                       ; as the Lisp last reported it
  trust                      ; the mode that holds when there is no pause
  visited                    ; whether an agent has been here, and may have left a thread
  asked                      ; (thread . keys typed so far), at the person's last request
  lent)                      ; the threads offered since the last input at the REPL

(cl-defstruct (lisply-bridge--agent (:constructor lisply-bridge--make-agent) (:copier nil))
  "An agent in a shared image."
  link number name
  entries                    ; unfinished jobs and open questions, oldest first
  known)                     ; ids of open jobs, which it repeats after :hello

(cl-defstruct (lisply-bridge--entry (:constructor lisply-bridge--make-entry) (:copier nil))
  "A job, question or note in the activity buffer."
  agent id kind state code text package file line
  value                      ; the number by which the Lisp keeps its result
  patch                      ; an edit's (lead old new trail)
  amendment                  ; (the file's text . buffer), while the person amends that
  (time (current-time))
  (head (make-marker))
  (tail (make-marker)))

(defvar lisply-bridge--links nil
  "The links whose image is shared, newest first.")

(defvar lisply-bridge--starting nil
  "The process that is starting an image, until SLIME has connected.")

(defvar lisply-bridge--joining nil
  "The connection that we have opened, until SLIME has set it up.")

(defvar lisply-bridge--restarting nil
  "(INFERIOR-BUFFER PROJECTS MODES) of a shared Lisp, until it has restarted.")

(defconst lisply-bridge--changes-name "*lisply-bridge changes*")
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

(defun lisply-bridge--shared-link ()
  "Return the link of the current connection, if its image is shared."
  (and lisply-bridge--links
       (cl-find (lisply-bridge--call slime-current-connection) lisply-bridge--links
                :key #'lisply-bridge--link-connection)))

(defun lisply-bridge--current-link ()
  "Return the link that the text at point is about.
Failing that, return the current connection's, or else the newest."
  (let ((entry (get-text-property (point) 'lisply-bridge-entry)))
    (or (car (memq (if entry
                       (lisply-bridge--agent-link (lisply-bridge--entry-agent entry))
                     (get-text-property (point) 'lisply-bridge-link))
                   lisply-bridge--links))
        (lisply-bridge--shared-link)
        (car lisply-bridge--links)
        (user-error "No image is shared; %s shares one"
                    (lisply-bridge--key 'lisply-bridge-start)))))

(defun lisply-bridge--link-name (link)
  "Return a few words that tell the image of LINK from others."
  (format "%s (%s)" (file-name-nondirectory (or (car (lisply-bridge--link-projects link)) ""))
          (lisply-bridge--call slime-connection-name (lisply-bridge--link-connection link))))

(defun lisply-bridge--need-person (format &rest arguments)
  "Say that an agent needs the person, by FORMAT and ARGUMENTS."
  (let ((text (apply #'format format arguments)))
    (lisply-bridge--message "%s" text)
    (run-hook-with-args 'lisply-bridge-attention-functions text)))

(defun lisply-bridge--agents ()
  "Return the agents in all shared images."
  (seq-mapcat #'lisply-bridge--link-agents lisply-bridge--links))

(defun lisply-bridge--entries (&rest states)
  "Return the open entries that are in one of STATES, or all of them."
  (seq-filter (lambda (entry) (or (null states) (memq (lisply-bridge--entry-state entry) states)))
              (seq-mapcat #'lisply-bridge--agent-entries
                          (append (lisply-bridge--agents)
                                  (mapcar #'lisply-bridge--link-person lisply-bridge--links)))))


;;;; Calls to the Lisp

(defvar lisply-bridge--own-event nil
  "Non-nil while SLIME handles an event that this package has made.")

(defun lisply-bridge--strip-properties (datum)
  "Return DATUM without text properties, which Common Lisp cannot read."
  (cond ((stringp datum) (substring-no-properties datum))
        ((consp datum) (mapcar #'lisply-bridge--strip-properties datum))
        (t datum)))

(defun lisply-bridge--send (connection thread form then)
  "Have CONNECTION evaluate FORM on THREAD, without entering the debugger.
Call THEN with the value and nil, or with nil and an error's text or :aborted."
  (let ((print-escape-control-characters nil)
        (print-escape-multibyte nil)
        (lisply-bridge--own-event t))
    (lisply-bridge--call slime-dispatch-event
     (list :emacs-rex
           `(cl:handler-case (cl:list ,(lisply-bridge--strip-properties form) nil)
              (cl:error (problem) (cl:list nil (cl:princ-to-string problem))))
           "COMMON-LISP-USER" thread
           (lambda (reply)
             (with-demoted-errors "[lisply] %S"
               (apply then (if (eq (car reply) :ok) (cadr reply) '(nil :aborted))))))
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
  "Return a form to load the listener quietly, unless the image's is as new."
  (string-match "^(defparameter \\*version\\* \\([0-9]+\\)" lisply-bridge--listener-source)
  `(cl:let* ((old (cl:find-package "SWANK-BRIDGE-LISTENER"))
             (version (cl:and old (cl:find-symbol "*VERSION*" old))))
     (cl:unless (cl:and version (cl:boundp version)
                        (cl:>= (cl:symbol-value version)
                               ,(string-to-number (match-string 1 lisply-bridge--listener-source))))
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
             (cl:unless (cl:or loaded old)
               (cl:ignore-errors (cl:delete-package "SWANK-BRIDGE-LISTENER")))))))))


;;;; Records of running images

;; A record is (FILE . PLIST): the name of a JSON file, and its fields.

(defun lisply-bridge--records-folder ()
  "Return the folder in which Emacs and the bridges record their images."
  (let ((chosen (getenv "SWANK_BRIDGE_HOME"))
        ;; On Windows, Emacs's ~ is not the bridge's.
        (home (or (and (eq system-type 'windows-nt) (getenv "USERPROFILE")) "~")))
    (expand-file-name "images/" (if (member chosen '(nil ""))
                                    (expand-file-name ".swank-bridge" home)
                                  chosen))))

(defun lisply-bridge--field (record key)
  "Return the field of RECORD that KEY names."
  (plist-get (cdr record) key))

(defun lisply-bridge--project-of (record)
  "Return RECORD's project as Emacs spells it: on Windows, with slashes."
  (when-let* ((project (lisply-bridge--field record :project)))
    (expand-file-name project)))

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
  (let ((theirs (lisply-bridge--project-of record))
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
         (pid (lisply-bridge--call slime-pid connection)))
    (if (process-get connection 'lisply-bridge-container)
        (delq nil (list (lisply-bridge--container-record connection)))
      (seq-filter (lambda (record)
                    (or (eql (lisply-bridge--field record :pid) pid)
                        (eql (lisply-bridge--field record :port) (lisply-bridge--link-port link))))
                  (lisply-bridge--records)))))

(defun lisply-bridge--translate (file from to)
  "Return FILE as the other side of the current connection's mounts names it.
FROM and TO are 0 for this machine and 1 for the container."
  (let* ((connection (lisply-bridge--call slime-current-connection))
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
  (add-function :filter-return (lisply-bridge--get slime-to-lisp-filename-function)
                #'lisply-bridge--to-container)
  (add-function :filter-return (lisply-bridge--get slime-from-lisp-filename-function)
                #'lisply-bridge--from-container))

(defun lisply-bridge--lisp-name (connection)
  "Return the name and version of the Lisp behind CONNECTION."
  (format "%s %s" (lisply-bridge--call slime-lisp-implementation-type connection)
          (lisply-bridge--call slime-lisp-implementation-version connection)))

(defun lisply-bridge--new-record (connection project port gendl)
  "Return a record of CONNECTION's image, listening for PROJECT on PORT.
GENDL is non-nil if the image has that package."
  (let ((pid (lisply-bridge--call slime-pid connection))
        (name (downcase (lisply-bridge--call slime-lisp-implementation-name connection)))
        (hash (secure-hash 'sha256 (encode-coding-string project 'utf-8))))
    (list (format "%s%d-%d-%.8s.json" (lisply-bridge--records-folder) pid port hash)
          :format 1 :kind "shared" :project project
          :profile (cond (gendl "gendl") ((equal name "armedbear") "abcl") (t name))
          :host "127.0.0.1" :port port :pid pid :lisp (lisply-bridge--lisp-name connection))))

(defun lisply-bridge--publish (record project secret)
  "Save RECORD as shared just now, with SECRET, for PROJECT if it has none."
  (lisply-bridge--write-record
   record
   :kind (if (lisply-bridge--kept-p record) "kept" "shared")
   :project (or (lisply-bridge--field record :project) project)
   :secret (if (lisply-bridge--field record :container) "" secret)
   :withdrawn json-false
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
    (let ((pid (lisply-bridge--call slime-pid connection))
          (child (lisply-bridge--call slime-inferior-process connection)))
      (and (lisply-bridge--running-p pid)
           (or (and child (eql pid (process-id child)))
               (equal (host (or (lisply-bridge--call slime-machine-instance connection)
                                (system-name)))
                      (host (system-name))))))))

(defun lisply-bridge--link-to (connection)
  "Return the link of CONNECTION, making it if need be.
Its channel is never closed, as SLIME objects to a late message on one."
  (or (process-get connection 'lisply-bridge-link)
      (let ((link (lisply-bridge--make-link :connection connection))
            (operations (make-hash-table)))
        (pcase-dolist (`(,name . ,handler) '((:mode . lisply-bridge--on-mode)
                                             (:agent . lisply-bridge--on-agent)))
          (puthash name
                   (lambda (_channel &rest arguments)
                     (lisply-bridge--handle handler link arguments))
                   operations))
        (setf (lisply-bridge--link-channel link)
              (lisply-bridge--let ((slime-dispatching-connection connection))
                (lisply-bridge--call
                 slime-channel.id
                 (lisply-bridge--call slime-make-channel operations "lisply-bridge")))
              (lisply-bridge--link-person link)
              (lisply-bridge--make-agent :link link :number 0 :name "you"))
        (process-put connection 'lisply-bridge-link link)
        link)))

(defun lisply-bridge--report-p (event &rest _)
  "Return non-nil if EVENT is an agent's report, which SLIME need not log.
Logging costs more than showing it, and would crowd out SLIME's own events."
  (pcase event (`(:channel-send ,_ (:agent ,(pred integerp) ,_)) t)))

(defun lisply-bridge--hook-in ()
  "Add this package's hooks, advice and keys to the IDE."
  (add-hook (lisply-bridge--symbol 'slime-net-process-close-hooks) #'lisply-bridge--on-close)
  (add-hook (lisply-bridge--symbol 'slime-event-hooks) #'lisply-bridge--on-event -10)
  (advice-add (lisply-bridge--symbol 'slime-log-event) :before-until #'lisply-bridge--report-p)
  (advice-add (lisply-bridge--symbol 'slime-restart-inferior-lisp) :around #'lisply-bridge--restart)
  (pcase-dolist (`(,key . ,command) '(("O" . lisply-bridge-offer) ("F" . lisply-bridge-fix)))
    (when (memq (lookup-key (lisply-bridge--get sldb-mode-map) key) '(nil undefined))
      (define-key (lisply-bridge--get sldb-mode-map) key command))))

(defun lisply-bridge-unload-function ()
  "Remove this package's advice and menu, for `unload-feature'."
  (advice-remove (lisply-bridge--symbol 'slime-log-event) #'lisply-bridge--report-p)
  (advice-remove (lisply-bridge--symbol 'slime-restart-inferior-lisp) #'lisply-bridge--restart)
  (easy-menu-remove-item nil '("tools") "Lisply Bridge")
  nil)

(defun lisply-bridge--share (connection project &optional record then)
  "Share the image behind CONNECTION for PROJECT, and call THEN.
RECORD is the one that led to it, if any."
  (unless (eq (lisply-bridge--call slime-communication-style connection) :spawn)
    (user-error "This Lisp serves one client at a time; sharing needs threads and %s"
                "SWANK's :spawn communication style"))
  (setq record (or record (lisply-bridge--container-record connection)
                   (process-get connection 'lisply-bridge-container)))
  (when (lisply-bridge--field record :container)
    (lisply-bridge--enter-container connection record))
  (unless (or record (lisply-bridge--local-p connection))
    (user-error "This Lisp runs on another host (%s); give the agent --connect HOST:PORT instead"
                (lisply-bridge--call slime-machine-instance connection)))
  (let ((link (lisply-bridge--link-to connection))
        (modes (or (nth 2 (cl-shiftf lisply-bridge--restarting nil))
                   (list (intern (format ":%s" lisply-bridge-initial-mode))))))
    (lisply-bridge--enqueue
     link
     `(cl:progn ,(lisply-bridge--loader)
                (cl:list* (cl:and (cl:find-package "GENDL") t)
                          (cl:and (cl:find-package "SWANK-BRIDGE-BOOT") t)
                          ,(lisply-bridge--form "start" (lisply-bridge--new-secret))))
     (pcase-lambda (`(,gendl ,launched ,port ,secret))
       (setf (lisply-bridge--link-port link) port
             (lisply-bridge--link-launched link) launched)
       (lisply-bridge--activate link project)
       (lisply-bridge--enqueue
        link (apply #'lisply-bridge--form "join" (lisply-bridge--link-channel link) modes)
        (lambda (_mode)
          ;; Publish the record only after joining, so that we see all the agents' work.
          (when (memq link lisply-bridge--links)
            (lisply-bridge--publish
             (or record
                 (seq-find (lambda (old)
                             (and (eql (lisply-bridge--field old :port) port)
                                  (member (lisply-bridge--project-of old) (list project nil))))
                           (lisply-bridge--records-of link))
                 (lisply-bridge--new-record connection project port gendl))
             project secret)
            (when then (funcall then))
            (lisply-bridge--message "Sharing %s for %s; %s shows the agents' work"
                                    (lisply-bridge--call slime-lisp-implementation-type connection)
                                    (file-name-nondirectory project)
                                    (lisply-bridge--key 'lisply-bridge-activity))
            (lisply-bridge--catch-up link))))))))

(defun lisply-bridge--catch-up (link)
  "Show what the image of LINK has from earlier, to be taken or reviewed."
  (lisply-bridge--enqueue
   link `(cl:list ,(lisply-bridge--form "requests") ,(lisply-bridge--form "review" :summary)
                  ,(lisply-bridge--form "trust"))
   (pcase-lambda (`(,requests ,summaries ,trust))
     (setf (lisply-bridge--link-trust link) trust)
     (when summaries (setf (lisply-bridge--link-visited link) t))
     (dolist (request requests)
       (apply #'lisply-bridge--on-sent (lisply-bridge--link-person link) request))
     (dolist (summary summaries)
       (when-let* ((text (apply #'lisply-bridge--changes-line summary)))
         (lisply-bridge--open-entry (lisply-bridge--link-person link) :kind "have to review"
                                    :text text)
         (lisply-bridge--message "Agents have made %s" text)))
     (lisply-bridge--update))))

(defun lisply-bridge--activate (link project)
  "Start handling the messages of LINK's agents, and let them see PROJECT."
  (setf (lisply-bridge--link-projects link)
        (cons project (delete project (lisply-bridge--link-projects link))))
  (setq lisply-bridge--links (cons link (delq link lisply-bridge--links)))
  (lisply-bridge--hook-in)
  (lisply-bridge--update))

(defun lisply-bridge--deactivate (link)
  "Forget the agents and projects of LINK."
  (mapc #'lisply-bridge--on-left (lisply-bridge--link-agents link))
  (dolist (request (lisply-bridge--agent-entries (lisply-bridge--link-person link)))
    (lisply-bridge--close-entry request :stored))
  (setf (lisply-bridge--link-projects link) nil
        (lisply-bridge--link-mode link) nil)
  (setq lisply-bridge--links (delq link lisply-bridge--links))
  (lisply-bridge--update))

(defun lisply-bridge--kept-p (record)
  "Return non-nil if the image of RECORD is to run on when everybody has left."
  (equal (lisply-bridge--field record :kind) "kept"))

(defun lisply-bridge--withdraw (link &optional then)
  "Withdraw the share of LINK's image, and give THEN the Lisp's answer.
A kept image stays recorded and listening, or nobody could reach or end it."
  (let ((records (lisply-bridge--records-of link)))
    (dolist (record records)
      (if (lisply-bridge--kept-p record)
          (lisply-bridge--write-record record :withdrawn t)
        (delete-file (car record))))
    (lisply-bridge--deactivate link)
    (lisply-bridge--enqueue
     link (lisply-bridge--form "stop" (seq-some #'lisply-bridge--kept-p records)) then)))

(defun lisply-bridge--when-ready (connection then &optional otherwise)
  "Call THEN once SLIME has set CONNECTION up, or OTHERWISE if it closes first."
  (if (lisply-bridge--call slime-pid connection)
      (funcall then)
    (process-put connection 'lisply-bridge-waiting (cons then otherwise))
    (add-hook (lisply-bridge--symbol 'slime-connected-hook) #'lisply-bridge--on-connected 90)
    (add-hook (lisply-bridge--symbol 'slime-net-process-close-hooks) #'lisply-bridge--on-close)))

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
  "Go on with whatever waits for the connection that SLIME has just set up."
  (lisply-bridge--end-wait (lisply-bridge--call slime-connection) #'car)
  (pcase-let ((`(,buffer ,projects) lisply-bridge--restarting)
              (inferior (lisply-bridge--call slime-inferior-process)))
    (when (and inferior (eq buffer (process-buffer inferior)))
      (dolist (project (reverse projects))
        (run-at-time 0 nil #'lisply-bridge--call-safely
                     #'lisply-bridge--share (lisply-bridge--call slime-connection) project)))))

(defun lisply-bridge--on-close (connection)
  "Forget CONNECTION.  Its image stays recorded for as long as it lives."
  (process-put connection 'lisply-bridge-dropped (not (process-live-p connection)))
  (lisply-bridge--end-wait connection #'cdr)
  (when-let* ((link (process-get connection 'lisply-bridge-link)))
    (lisply-bridge--call-safely #'lisply-bridge--deactivate link)))

(defun lisply-bridge--dial (record prefix)
  "Return a connection to RECORD's image, or nil if its port is closed.
The greeting is PREFIX and the secret.  SLIME does not list the connection."
  (ignore-error file-error
    (lisply-bridge--let ((slime-net-processes nil))
      (cl-letf (((symbol-function (lisply-bridge--symbol 'slime-secret))
                 (lambda ()
                   (unless (lisply-bridge--field record :container)
                     (concat prefix (lisply-bridge--field record :secret))))))
        (lisply-bridge--call slime-net-connect (lisply-bridge--field record :host)
                           (lisply-bridge--field record :port))))))

(defun lisply-bridge--set-up (connection)
  "Give CONNECTION to SLIME.
The command `slime-connect' would have Emacs wait while the contribs
compile, so SLIME learns of the connection only after that."
  (lisply-bridge--send
   connection t
   `(cl:let* ((cl:*standard-output* (cl:make-broadcast-stream))
              (cl:*error-output* cl:*standard-output*))
      ,(lisply-bridge--contribs-form)
      nil)
   ;; After a failure, SLIME tries again and shows it.
   (lambda (&rest _)
     (push connection (lisply-bridge--get slime-net-processes))
     (lisply-bridge--call slime-setup-connection connection))))

(defun lisply-bridge--join (record project then otherwise &optional prefix)
  "Connect SLIME to RECORD's image, share it for PROJECT and call THEN.
If the image is not there, clear RECORD and call OTHERWISE.  The greeting's
PREFIX chooses between SWANK and Slynk, in an image that has both."
  (lisply-bridge--call slime-setup)
  (let ((gone (lambda () (delete-file (car record)) (funcall otherwise)))
        (connection (lisply-bridge--dial record prefix))
        (server (lisply-bridge--server)))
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
         (when (eq connection lisply-bridge--joining) (lisply-bridge--finish-starting))
         (when (process-get connection 'lisply-bridge-dropped) (funcall gone))))
      (lisply-bridge--send
       connection t
       `(cl:progn ,(lisply-bridge--loader) ,(apply #'lisply-bridge--form "prepare-host" server))
       (lambda (served problem)
         (if served
             (lisply-bridge--set-up connection)
           (if (or problem (lisply-bridge--field record :container))
               (lisply-bridge--message "This Lisp cannot serve %s: %s" (lisply-bridge--ide)
                                       (or problem "it is in a container"))
             (lisply-bridge--join record project then otherwise
                                  (concat (downcase (car server)) " ")))
           (run-at-time 0 nil #'lisply-bridge--close connection)))))))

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
      (apply #'call-process (car command) nil '(t nil) nil
             (append (cdr command) '("profiles" "--joinable")))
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
  (let ((folder (file-name-directory (cadr (lisply-bridge--server)))))
    (when (file-exists-p (expand-file-name "swank-loader.lisp" folder))
      (list "--swank" folder))))

(defun lisply-bridge--launch (project profile &optional then keep)
  "Start an image for PROJECT from PROFILE, join it, and call THEN.
With KEEP, it runs on when everybody has left."
  (let* ((command (append (lisply-bridge--required-command)
                          (list "start" "--hold" "--project" project)
                          (and profile (list "--profile" profile))
                          (and keep (list "--keep"))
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
  (lisply-bridge--call slime-setup)
  (let* ((options (let ((current-prefix-arg nil)) (lisply-bridge--call slime-lisp-options)))
         (program (plist-get options :program))
         (theirs (plist-get options :init-function))
         (first t))
    (apply
     (lisply-bridge--symbol 'slime-start)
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
                         #'lisply-bridge--share (lisply-bridge--call slime-connection) project)))
       ,@options
       :directory ,(file-name-as-directory project)))))

(defun lisply-bridge--restart (restart &rest arguments)
  "Call RESTART on ARGUMENTS to restart the Lisp, and share it again as it was.
SLIME cannot restart a Lisp that the swank-bridge program has started."
  (let* ((link (lisply-bridge--shared-link))
         (inferior (lisply-bridge--call slime-inferior-process))
         (record (and link (lisply-bridge--link-launched link)
                      (car (lisply-bridge--records-of link)))))
    (when (and link (or inferior (and record (lisply-bridge--required-command))))
      (setq lisply-bridge--restarting (list (and inferior (process-buffer inferior))
                                            (lisply-bridge--link-projects link)
                                            (list (lisply-bridge--link-trust link)
                                                  (lisply-bridge--link-mode link))))
      (dolist (request (lisply-bridge--agent-entries (lisply-bridge--link-person link)))
        (lisply-bridge--close-entry request :lost))
      (add-hook (lisply-bridge--symbol 'slime-connected-hook) #'lisply-bridge--on-connected 90))
    (if (or inferior (not record))
        (apply restart arguments)
      (lisply-bridge--send (lisply-bridge--link-connection link) t
                           (lisply-bridge--form "call" :quit-lisp) #'ignore)
      (lisply-bridge--launch (car (last (lisply-bridge--link-projects link)))
                             (lisply-bridge--field record :profile) nil
                             (lisply-bridge--kept-p record)))))

(defun lisply-bridge--check-not-starting ()
  "Refuse to start a second Lisp while one is on its way."
  (lisply-bridge--require-ide)
  (cond ((lisply-bridge--starting-p)
         (user-error "A Lisp is starting; %s gives it up" (lisply-bridge--key 'lisply-bridge-stop)))
        ((lisply-bridge--get slime-connect-retry-timer)
         (user-error "A Lisp is starting; try again once it has connected"))))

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
                                (cons (lisply-bridge--call slime-current-connection)
                                      (lisply-bridge--get slime-net-processes)))))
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
        (when (process-live-p lisply-bridge--joining) (lisply-bridge--close lisply-bridge--joining))
        (setq lisply-bridge--restarting nil)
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
  (setf (lisply-bridge--link-mode link) mode)
  (unless (eq mode :paused) (setf (lisply-bridge--link-trust link) mode)))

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
                         (:withdraw #'lisply-bridge--on-withdraw)
                         (:sent #'lisply-bridge--on-sent)
                         (:taken #'lisply-bridge--on-taken)))
              (agent (or (cl-find number (cons (lisply-bridge--link-person link)
                                               (lisply-bridge--link-agents link))
                                  :key #'lisply-bridge--agent-number)
                         (car (push (lisply-bridge--make-agent :link link :number number)
                                    (lisply-bridge--link-agents link))))))
    (when (lisply-bridge--link-agents link) (setf (lisply-bridge--link-visited link) t))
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
  (lisply-bridge--drop-markers entry)
  ;; An amendment that did not land is not thrown away.
  (when-let* (((eq state :finished))
              (buffer (cdr (lisply-bridge--entry-amendment entry)))
              ((not (get-buffer-window buffer t))))
    (kill-buffer buffer)))

(cl-defun lisply-bridge--on-hello (agent &key name &allow-other-keys)
  "Note that AGENT is here and has this NAME."
  (let ((new (null (lisply-bridge--agent-name agent))))
    (setf (lisply-bridge--agent-name agent) (lisply-bridge--one-line name 30)
          (lisply-bridge--agent-known agent)
          (mapcar #'lisply-bridge--entry-id (lisply-bridge--agent-entries agent)))
    (when new (lisply-bridge--open-entry agent :kind "joined"))))

(cl-defun lisply-bridge--changes-line (&key changes unfiled text &allow-other-keys)
  "Return a line that sums up the work of an agent.
It made so many CHANGES, UNFILED of them only in the image, and TEXT
names them.  Return nil if there are none."
  (when (and changes (> changes 0))
    (format "%s%s (%s): %s" (lisply-bridge--count changes "change")
            (if (zerop unfiled) "" (format ", %d made only in the image" unfiled))
            (lisply-bridge--key 'lisply-bridge-changes) (lisply-bridge--one-line text 120))))

(defun lisply-bridge--on-left (agent &rest summary)
  "Note that AGENT has gone, leaving the work in this SUMMARY.
The program that started the image leaves too, without having said hello."
  (dolist (entry (lisply-bridge--agent-entries agent))
    (lisply-bridge--close-entry entry :abandoned))
  (when (lisply-bridge--agent-name agent)
    (let ((text (apply #'lisply-bridge--changes-line summary)))
      (lisply-bridge--open-entry agent :kind "left" :text text)
      (when summary
        (lisply-bridge--message "%s has left %s" (lisply-bridge--name agent)
                                (or text "no changes")))))
  (cl-callf2 remq agent (lisply-bridge--link-agents (lisply-bridge--agent-link agent))))

(cl-defun lisply-bridge--on-job (agent &key id kind code package file line patch &allow-other-keys)
  "Begin an entry for the job of AGENT with this ID.
KIND, CODE and PATCH say what it does; PACKAGE, FILE and LINE say where."
  (let ((old (lisply-bridge--find-entry agent id)))
    (if (and old (memq id (lisply-bridge--agent-known agent)))
        (cl-callf2 remq id (lisply-bridge--agent-known agent))
      (when old (lisply-bridge--close-entry old :continued))
      (lisply-bridge--open-entry agent :id id :kind kind :state :running :code code
                                 :package package :file file :line line :patch patch)
      (lisply-bridge--echo agent (concat "> " code)))))

(cl-defun lisply-bridge--on-output (agent &key id text &allow-other-keys)
  "Show TEXT, which the job of AGENT with this ID has printed."
  (when-let* ((entry (lisply-bridge--find-entry agent id)))
    (lisply-bridge--draw entry (propertize text 'face 'lisply-bridge-output) t)))

(cl-defun lisply-bridge--on-state (agent &key id state text error file line value
                                         &allow-other-keys)
  "Note that the job of AGENT with this ID is in STATE.
TEXT is its result or, with ERROR, what went wrong, at FILE and LINE.
VALUE is the number by which the Lisp keeps the result."
  (when-let* ((entry (lisply-bridge--find-entry agent id))
              ((not (and (eq state (lisply-bridge--entry-state entry))
                         (equal text (lisply-bridge--entry-text entry))))))
    (when value (setf (lisply-bridge--entry-value entry) value))
    (setf (lisply-bridge--entry-state entry) state
          (lisply-bridge--entry-text entry) text)
    (when file
      (setf (lisply-bridge--entry-file entry) file
            (lisply-bridge--entry-line entry) line))
    (let ((shown (unless (member text '(nil ""))
                   (propertize (concat (string-trim-right text) "\n") 'face
                               (cond ((eq state :approval) 'lisply-bridge-attention)
                                     ((or error (eq state :stopped)) 'error)
                                     (t 'lisply-bridge-result))))))
      (if (eq state :finished)
          (lisply-bridge--close-entry entry (if error :failed :finished) shown)
        (lisply-bridge--draw entry shown))
      (when shown (lisply-bridge--echo agent (concat ": " text))))
    (pcase state
      (:approval
       (lisply-bridge--need-person "%s awaits approval (%s): %s%s" (lisply-bridge--name agent)
                                   (lisply-bridge--key 'lisply-bridge-approve)
                                   (if text (concat (lisply-bridge--one-line text 120) " ") "")
                                   (lisply-bridge--summary entry)))
      (:handed-over
       (lisply-bridge--need-person "%s hands you its debugger: %s" (lisply-bridge--name agent)
                                   (lisply-bridge--summary entry)))
      (:finished (lisply-bridge--refresh-changes-soon)))))

(cl-defun lisply-bridge--on-withdraw (agent &key id &allow-other-keys)
  "Note that AGENT has taken back its question with this ID."
  (when-let* ((entry (lisply-bridge--find-entry agent (list :question id))))
    (lisply-bridge--close-entry entry :withdrawn)))

(defun lisply-bridge--repl (link)
  "Return the REPL buffer of LINK, if there is one."
  (lisply-bridge--repl-of (lisply-bridge--link-connection link)))

(defun lisply-bridge--echo (agent text)
  "If echoing is on, put AGENT's name and TEXT above the REPL's prompt."
  (when-let* ((lisply-bridge-echo-in-repl)
              (repl (lisply-bridge--repl (lisply-bridge--agent-link agent))))
    (with-current-buffer repl
      (lisply-bridge--repl-emit
       (format ";; %s%s\n" (lisply-bridge--name agent)
               (string-replace "\n" "\n;;   "
                               (lisply-bridge--clip (string-trim-right text) 2000)))))))


;;;; Debuggers and definitions that come from an agent

;; SLIME selects each debugger as it opens, and a key that was meant for
;; a file then takes a restart.  Once an agent has been in the image, it may
;; do so only for a debugger that the person has asked for.

(defun lisply-bridge--on-event (event)
  "Look at an EVENT of SLIME's, and return non-nil if it is dealt with."
  (when-let* (((not lisply-bridge--own-event))
              (link (lisply-bridge--shared-link)))
    (pcase event
      (`(:emacs-rex ,form ,package ,thread . ,rest)
       (when (integerp thread) (lisply-bridge--note-asking link thread))
       (when (eq (car-safe form) 'swank-repl:listener-eval)
         (setf (lisply-bridge--link-lent link) nil))
       (when (memq (car-safe form)
                   (mapcar #'lisply-bridge--symbol
                           '(swank:find-definitions-for-emacs swank:frame-source-location)))
         (let ((lisply-bridge--own-event t))
           (lisply-bridge--call slime-dispatch-event
            `(:emacs-rex ,(apply #'lisply-bridge--form "find-source" form) ,package ,thread ,@rest)
            (lisply-bridge--link-connection link)))
         t))
      (`(:emacs-channel-send ,_ (:process . ,_)) ; input at the REPL of SLY
       (setf (lisply-bridge--link-lent link) nil))
      (`(:debug ,thread ,_level ,_condition ,_restarts ,_frames ,requests)
       (when (lisply-bridge--unasked-p link thread requests)
         (lisply-bridge--dispatch-aside event)
         t))
      (`(:read-string . ,_)             ; SLIME would select its REPL
       (when (and (lisply-bridge--link-visited link)
                  (not (eq (window-buffer) (lisply-bridge--repl link))))
         (lisply-bridge--dispatch-aside event)
         (lisply-bridge--message "A thread waits for input at the REPL")
         t))
      (`(:debug-return ,thread . ,_)
       (when (and (lisply-bridge--unasked-p link thread nil)
                  (eq (window-buffer) (lisply-bridge--call sldb-find-buffer thread)))
         ;; SLIME would close the window and select another.
         (set-window-buffer nil (lisply-bridge--activity-buffer)))
       nil))))

(defun lisply-bridge--note-asking (link thread)
  "Note that the person now asks something of THREAD, or of any for t, in LINK."
  (setf (lisply-bridge--link-asked link) (cons thread num-input-keys)))

(defun lisply-bridge--unasked-p (link thread requests)
  "Return non-nil if the debugger of THREAD in LINK may be an agent's doing.
REQUESTS are those of SLIME's that the thread is serving."
  (pcase-let ((`(,asked . ,keys) (lisply-bridge--link-asked link)))
    (when (eq asked t) (setf (lisply-bridge--link-asked link) nil))
    (and (lisply-bridge--link-visited link)
         (not (and (memq asked (list t thread)) (eql keys num-input-keys)))
         (or (memq thread (lisply-bridge--link-lent link))
             (not (or requests
                      (lisply-bridge--repl-thread-p (lisply-bridge--link-connection link)
                                                    thread)))))))

(defun lisply-bridge--display-beside (buffer _alist)
  "Display BUFFER in this frame, but not in the window that the person is using."
  (let ((own (or (minibuffer-selected-window) (selected-window))))
    (or (get-buffer-window buffer)
        (display-buffer-pop-up-window buffer nil)
        (when-let* ((window (or (seq-find (lambda (window)
                                            (not (or (eq window own) (window-dedicated-p window))))
                                          (window-list nil 0))
                                (ignore-errors (split-window own)))))
          (window--display-buffer buffer window 'reuse)))))

(defun lisply-bridge--dispatch-aside (event)
  "Have SLIME act on EVENT, without selecting the buffer that it displays."
  (let ((display-buffer-overriding-action
         '(lisply-bridge--display-beside (inhibit-same-window . t) (inhibit-switch-frame . t)))
        (lisply-bridge--own-event t))
    (lisply-bridge--let ((slime-stack-eval-tags nil))
      (save-selected-window (lisply-bridge--call slime-dispatch-event event)))))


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
    (list (format "point: %s:%d:%d"
                  (if buffer-file-name (lisply-bridge--truename buffer-file-name) (buffer-name))
                  (line-number-at-pos) (1+ (- (point) (line-beginning-position))))
          (when-let* ((package (lisply-bridge--call slime-current-package)))
            (concat "package: " (lisply-bridge--one-line
                                 (lisply-bridge--call slime-pretty-package-name package))))
          (when-let* ((form (lisply-bridge--form-at-point)))
            (lisply-bridge--excerpt "form at point" (car form) (cdr form)))
          (when (use-region-p)
            (lisply-bridge--excerpt "region" (region-beginning) (region-end))))))

(defun lisply-bridge--describe-debugger ()
  "Return the condition and the top frames of the debugger in this buffer."
  (save-excursion
    (goto-char (lisply-bridge--get sldb-backtrace-start-marker))
    (format "debugger: %s\n%s"
            (lisply-bridge--one-line
             (string-join (seq-take (lisply-bridge--get sldb-condition) 2) " ") 600)
            (lisply-bridge--clip (buffer-substring-no-properties (point) (line-end-position 3))
                                 600))))

(defun lisply-bridge--note-file (note)
  "Return the file that the compiler's NOTE is about, if it has one."
  (when-let* ((file (pcase (lisply-bridge--call slime-note.location note)
                      (`(:location (:file ,file) . ,_)
                       (lisply-bridge--call slime-from-lisp-filename file))
                      (`(:location (:buffer-and-file ,_ ,file) . ,_) file)
                      (`(:location (:buffer ,name) . ,_)
                       (and (get-buffer name) (buffer-file-name (get-buffer name)))))))
    (lisply-bridge--truename file)))

(defun lisply-bridge--describe-note (note)
  "Return a line for the compiler's NOTE."
  (let* ((file (lisply-bridge--note-file note))
         (position (pcase (nth 2 (lisply-bridge--call slime-note.location note))
                     (`(:position ,start) start)
                     (`(:offset ,start ,more) (+ start more))))
         (buffer (and file position (find-buffer-visiting file))))
    (format "compiler note: %s%s: %s: %s" (or file "(no file)")
            (if buffer
                (with-current-buffer buffer
                  (format ":%d" (line-number-at-pos (max 1 (min position (1+ (buffer-size)))) t)))
              "")
            (substring (symbol-name (lisply-bridge--call slime-note.severity note)) 1)
            (lisply-bridge--one-line (lisply-bridge--call slime-note.message note) 400))))

(defun lisply-bridge--context (link)
  "Describe the person's place, debuggers and compiler notes in LINK's image."
  (let ((notes (seq-filter (lambda (note)
                             (when-let* ((file (lisply-bridge--note-file note)))
                               (lisply-bridge--shared-p link file)))
                           (lisply-bridge--call slime-compiler-notes))))
    (string-join
     `(,(lisply-bridge--describe-buffers link)
       ,@(mapcar (lambda (buffer) (with-current-buffer buffer (lisply-bridge--describe-debugger)))
                 (seq-take (lisply-bridge--call sldb-buffers (lisply-bridge--link-connection link))
                           3))
       ,@(mapcar #'lisply-bridge--describe-note (seq-take notes 10))
       ,@(and (nthcdr 10 notes) (list (format "and %d more notes" (- (length notes) 10)))))
     "\n")))

(defun lisply-bridge--describe-buffers (link)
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
  (let (parts entered answering)
    (while (< start end)
      (let* ((next (next-property-change start nil end))
             (part (lisply-bridge--repl-part start next)))
        ;; A later input is an answer to the program, perhaps a password.
        (unless (or (eq part 'other) (and answering (eq part 'input)))
          (push (buffer-substring-no-properties start next) parts))
        (setq entered (or entered (eq part 'input))
              answering (or answering
                            (and entered
                                 (or (not (eq part 'input))
                                     (not (eq (get-text-property start 'slime-repl-old-input)
                                              (get-text-property next 'slime-repl-old-input))))))
              start next)))
    (and entered
         (lisply-bridge--clip
          (string-trim (replace-regexp-in-string "\n\n+" "\n" (apply #'concat (nreverse parts))))
          800))))

(defun lisply-bridge--history (link)
  "Return the person's last inputs and results in the REPL of LINK."
  (let (exchanges)
    (when-let* ((repl (lisply-bridge--repl link)))
      (with-current-buffer repl
        (save-restriction
          (widen)
          (let* ((end (lisply-bridge--repl-input-start))
                 (prompt (lisply-bridge--symbol 'slime-repl-prompt))
                 (position end))
            (while (and (> position (point-min)) (< (length exchanges) 10))
              (setq position (previous-single-property-change position prompt nil (point-min)))
              (when (get-text-property position prompt)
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
  (lisply-bridge--need-person "%s asks (%s): %s" (lisply-bridge--name agent)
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
          (t (with-current-buffer buffer (lisply-bridge--reread))
             "Refreshed."))))

(defun lisply-bridge--reread ()
  "Give this buffer its file's text.  Unlike `revert-buffer', keep point in place."
  (let ((new (generate-new-buffer " *lisply-bridge file*" t))
        (name buffer-file-name)
        (inhibit-read-only t))
    (unwind-protect
        (save-restriction
          (with-current-buffer new (insert-file-contents name))
          (widen)
          (set-visited-file-modtime)
          (replace-buffer-contents new 0.5)
          (set-buffer-modified-p nil))
      (kill-buffer new))))


;;;; The activity buffer

(defconst lisply-bridge--states
  '((:running "running" success)
    (:paused "paused" lisply-bridge-attention)
    (:approval "awaits approval: y approves, x declines" lisply-bridge-attention)
    (:stopped "stopped: d opens the debugger" error)
    (:input "waits for input" shadow)
    (:handed-over "in your debugger" lisply-bridge-attention)
    (:asking "waits for you: a answers" lisply-bridge-attention)
    (:queued "no agent has taken it yet: k withdraws" lisply-bridge-attention)
    (:taken "taken" success)
    (:stored "not taken: it waits while that Lisp runs" shadow)
    (:lost "not taken, and lost in the restart" error)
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
                     ("a" . lisply-bridge-answer) ("e" . lisply-bridge-amend)
                     ("I" . lisply-bridge-inspect) ("c" . lisply-bridge-changes)
                     ("C" . lisply-bridge-toggle-careful) ("m" . lisply-bridge-send)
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
        '("" lisply-bridge--mode-line " ? keys  c changes  r to REPL  i interrupt  P pause")))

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
  (pcase-let* (((cl-struct lisply-bridge--entry agent id kind state package file line time patch)
                entry)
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
             (and label (propertize (format " [%s%s]" label
                                            (if (and (eq state :approval) patch) ", e amends" ""))
                                    'face face))))))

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

(defun lisply-bridge--entry-property ()
  "Return the text property that is on the entries of this buffer."
  (if (derived-mode-p 'lisply-bridge-changes-mode) 'lisply-bridge-change 'lisply-bridge-entry))

(defun lisply-bridge-next ()
  "Move to the next entry."
  (interactive nil lisply-bridge-activity-mode lisply-bridge-changes-mode)
  (goto-char (next-single-property-change (point) (lisply-bridge--entry-property) nil (point-max))))

(defun lisply-bridge-previous ()
  "Move to the start of this entry, or of the one before."
  (interactive nil lisply-bridge-activity-mode lisply-bridge-changes-mode)
  (goto-char (previous-single-property-change
              (point) (lisply-bridge--entry-property) nil (point-min))))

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
  "Return a one-line summary of ENTRY.
An edit's code is a diff, whose headings would fill the line."
  (lisply-bridge--one-line
   (pcase (lisply-bridge--entry-patch entry)
     (`(,_ ,old ,new ,_)
      (format "edit of %s: %s" (file-name-nondirectory (lisply-bridge--entry-file entry))
              (if (string-blank-p new) (concat "remove " old) new)))
     (_ (or (lisply-bridge--entry-code entry) (lisply-bridge--entry-text entry) "")))))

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
    (if (< (lisply-bridge--repl-input-start) (point-max))
        (progn (kill-new code)
               (lisply-bridge--message "You were typing here, so the code is on the kill ring"))
      (goto-char (point-max))
      (insert code)
      (unless (or (not package) (lisply-bridge--repl-in-p package))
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
        (lisply-bridge--let ((slime-buffer-package (lisply-bridge--entry-package entry))
                             (slime-dispatching-connection (lisply-bridge--link-connection link)))
          (lisply-bridge--call slime-edit-definition-other-window (defined entry)))))))

(defun lisply-bridge-inspect ()
  "Open the result of the entry at point in the inspector."
  (interactive nil lisply-bridge-activity-mode)
  (let* ((entry (lisply-bridge--entry-with #'lisply-bridge--entry-value "value"))
         (link (lisply-bridge--agent-link (lisply-bridge--entry-agent entry)))
         (number (lisply-bridge--entry-value entry)))
    (unless (memq link lisply-bridge--links)
      (user-error "That image is no longer shared"))
    (lisply-bridge--enqueue
     link `(cl:progn ,(lisply-bridge--form "value" number) nil)
     (lambda (_)
       (lisply-bridge--let ((slime-dispatching-connection (lisply-bridge--link-connection link)))
         (lisply-bridge--call slime-inspect
                              (format "(swank-bridge-listener:value %d.)" number)))))))


;;;; Sending a request

(defun lisply-bridge--debugger-link ()
  "Return the link of the debugger in this buffer, or nil if this is no debugger."
  (when (derived-mode-p 'sldb-mode 'sly-db-mode)
    (lisply-bridge--own-link)))

(defun lisply-bridge--own-link ()
  "Return the link of this buffer's connection, which must be shared."
  (or (lisply-bridge--shared-link)
      (user-error "This image is not shared; %s shares it"
                  (lisply-bridge--key 'lisply-bridge-start))))

(defun lisply-bridge--lend (link)
  "Note that the agents of LINK may act in this debugger, and return its thread."
  (setf (lisply-bridge--link-asked link) nil)
  (car (push (lisply-bridge--get slime-current-thread) (lisply-bridge--link-lent link))))

(defun lisply-bridge--describe-here ()
  "Return lines about what is at point, in a buffer that is no debugger."
  (let ((note (get-char-property (point) (lisply-bridge--symbol 'slime-note)))
        (entry (get-text-property (point) 'lisply-bridge-entry))
        (change (get-text-property (point) 'lisply-bridge-change)))
    (append
     (cond ((apply #'derived-mode-p lisply-bridge--lisp-modes)
            (append (lisply-bridge--describe-point)
                    (and buffer-file-name (buffer-modified-p) '("The buffer is not saved."))))
           ((use-region-p) (list (lisply-bridge--excerpt "region" (region-beginning) (region-end))))
           (entry (list (concat "about: " (lisply-bridge--summary entry))))
           (change (list (concat "about your change: " (plist-get change :title))))
           ((and (derived-mode-p 'compilation-mode) (not note))
            (list (lisply-bridge--clip (or (thing-at-point 'paragraph t) "") 3000))))
     (and note (list (lisply-bridge--describe-note note))))))

;;;###autoload
(defun lisply-bridge-send (text)
  "Send the agent the words TEXT, with what is at point.
That is the form or region, a compiler note, the object in the inspector
or in the REPL, or the debugger, which the agent may then take over.
The request waits in the image until an agent takes it."
  (interactive (progn (lisply-bridge--current-link) (list (read-string "Ask the agent: "))))
  (when (string-blank-p text)
    (user-error "Say in a few words what the agent should do"))
  (let* ((debugger (lisply-bridge--debugger-link))
         (object (and (not debugger) (lisply-bridge--object-form)))
         (link (or debugger (if object (lisply-bridge--own-link) (lisply-bridge--current-link))))
         (context (if debugger
                      (lisply-bridge--describe-debugger)
                    (string-join (delq nil (lisply-bridge--describe-here)) "\n"))))
    (lisply-bridge--send
     (lisply-bridge--link-connection link) (if debugger (lisply-bridge--lend link) t)
     `(cl:funcall (cl:find-symbol "SEND-REQUEST" "SWANK-BRIDGE-LISTENER") ,text ,context
                  :debugger ,(and debugger t) ,@(and object (list :object object)))
     (lambda (_ problem)
       (if (not (stringp problem))      ; handing a debugger back aborts the call
           (lisply-bridge--wake link text)
         (kill-new text)
         (lisply-bridge--message "Not sent, and your words are on the kill ring: %s" problem))))))

;;;###autoload
(defun lisply-bridge-fix (&optional text)
  "Ask the agent to fix what is at point, such as the error in this debugger.
With a prefix argument, ask for the words TEXT to send instead."
  (interactive (list (and current-prefix-arg (read-string "Ask the agent: "))))
  (lisply-bridge-send (or text "Fix this.")))

(cl-defun lisply-bridge--on-sent (person &key id text &allow-other-keys)
  "Show the request of PERSON that has this ID and TEXT."
  (unless (lisply-bridge--find-entry person (list :request id))
    (lisply-bridge--open-entry person :id (list :request id) :kind "ask" :state :queued :text text)
    (lisply-bridge--message "Sent; it waits for %s"
                            (if (lisply-bridge--link-agents (lisply-bridge--agent-link person))
                                "the agent's next call"
                              "an agent to join"))))

(cl-defun lisply-bridge--on-taken (agent &key id &allow-other-keys)
  "Note that AGENT has taken the request with this ID."
  (when-let* ((entry (lisply-bridge--find-entry
                      (lisply-bridge--link-person (lisply-bridge--agent-link agent))
                      (list :request id))))
    (lisply-bridge--close-entry entry :taken)
    (lisply-bridge--message "%s has taken your request: %s" (lisply-bridge--name agent)
                            (lisply-bridge--summary entry))))

(defun lisply-bridge--withdraw-request (entry)
  "Take back the request of ENTRY, unless an agent has been quicker."
  (lisply-bridge--enqueue
   (lisply-bridge--entry-link entry)
   (lisply-bridge--form "withdraw-request" (cadr (lisply-bridge--entry-id entry)))
   (lambda (withdrawn)
     (when withdrawn (lisply-bridge--close-entry entry :withdrawn))
     (lisply-bridge--update))))

(defun lisply-bridge--wake (link text)
  "Run `lisply-bridge-send-functions' for the request TEXT to LINK's agents."
  (with-temp-buffer
    (setq default-directory (file-name-as-directory (car (lisply-bridge--link-projects link))))
    (run-hook-wrapped
     'lisply-bridge-send-functions
     (lambda (function)
       (lisply-bridge--call-safely
        function (format "[request] %s (Call lisp_editor wait for what I sent with this.)"
                         (string-clean-whitespace text)))
       nil))))

(defun lisply-bridge-wake-agent-shell (prompt)
  "Submit PROMPT in the project's agent-shell."
  (agent-shell-insert :text prompt :submit t :no-focus t))

(defun lisply-bridge-wake-claude-code-ide (prompt)
  "Submit PROMPT in the project's session of claude-code-ide."
  (claude-code-ide-send-prompt prompt))

(defun lisply-bridge-wake-eca (prompt)
  "Submit PROMPT in the project's chat with ECA."
  (eca-chat-send-prompt prompt))

(defun lisply-bridge-wake-gptel (prompt)
  "Submit PROMPT at the end of the chat buffer of gptel that was used last."
  (with-current-buffer (or (seq-find (lambda (buffer)
                                       (alist-get 'gptel-mode (buffer-local-variables buffer)))
                                     (buffer-list))
                           (user-error "There is no chat with gptel to wake"))
    (save-mark-and-excursion
      (deactivate-mark)
      (goto-char (point-max))
      (insert prompt)
      (gptel-send))))


;;;; Edits to files

;; A patch is (LEAD OLD NEW TRAIL): OLD becomes NEW, between the other two.

(defun lisply-bridge--file-text (file)
  "Return the text of FILE on disk, which is empty if there is no such file."
  (with-temp-buffer
    (when (file-exists-p file) (insert-file-contents file))
    (buffer-string)))

(defun lisply-bridge--patched (text patch)
  "Return TEXT with PATCH made, or nil if its place is not there just once."
  (pcase-let ((`(,lead ,old ,new ,trail)
               (if (string-search "\r" text)
                   patch
                 (mapcar (lambda (part) (string-replace "\r" "" part)) patch))))
    (cl-loop for (before after) in `((,lead ,trail) (,lead "") ("" ,trail) ("" ""))
             for sought = (concat before old after)
             for at = (string-search sought text)
             when (or (equal sought text)
                      (and at (not (string-blank-p sought))
                           (not (string-search sought text (1+ at)))))
             return (let ((start (+ at (length before))))
                      (concat (substring text 0 start) new
                              (substring text (+ start (length old))))))))

(defun lisply-bridge--reversed (patch)
  "Return the patch that takes PATCH back."
  (pcase-let ((`(,lead ,old ,new ,trail) patch))
    (list lead new old trail)))

(defun lisply-bridge--coding (file)
  "Return the coding system that FILE is in."
  (with-temp-buffer
    (when (file-exists-p file) (insert-file-contents file))
    (let ((coding (or buffer-file-coding-system 'utf-8)))
      (if (eq (coding-system-type coding) 'undecided) ; it is all ASCII so far
          (coding-system-change-text-conversion coding 'utf-8)
        coding))))

(defun lisply-bridge--write (file text)
  "Give FILE this TEXT, in its own encoding, and bring its buffer in step."
  (cl-flet ((reread ()
              (when-let* ((buffer (find-buffer-visiting file)))
                (with-current-buffer buffer (lisply-bridge--reread)))))
    (reread)                            ; or Emacs would ask about a stale buffer
    (let ((coding-system-for-write (lisply-bridge--coding file)))
      (write-region text nil file nil 0))
    (reread)))

(defun lisply-bridge--rewrite (edits)
  "Make and save all of EDITS, each (FILE . PATCH), or else none.
Return (FILE OLD-TEXT NEW-TEXT) for each file."
  (let ((files (mapcar (lambda (file) (make-list 3 file)) (seq-uniq (mapcar #'car edits)))))
    (dolist (texts files)
      (let* ((file (car texts))
             (buffer (find-buffer-visiting file)))
        (when (and buffer (buffer-modified-p buffer))
          (user-error "Save %s first" (buffer-name buffer)))
        (unless (file-writable-p file)
          (user-error "%s is read-only" file))
        (setcdr texts (make-list 2 (lisply-bridge--file-text file)))))
    (pcase-dolist (`(,file . ,patch) edits)
      (cl-callf (lambda (text)
                  (or (lisply-bridge--patched text patch)
                      (user-error "That form has changed in %s since, so all is left as it is"
                                  (file-name-nondirectory file))))
          (nth 2 (assoc file files))))
    (pcase-dolist (`(,file ,_ ,text) files)
      (when-let* ((coding (lisply-bridge--coding file))
                  (at (unencodable-char-position 0 (length text) coding nil text)))
        (user-error "%s is in %s, which has no %c; convert it to UTF-8"
                    (file-name-nondirectory file) coding (aref text at))))
    (pcase-dolist (`(,file ,_ ,text) files)
      (lisply-bridge--write file text))
    files))

(defun lisply-bridge--scratch-copy (name text)
  "Return a new Lisp buffer with this NAME and TEXT."
  (with-current-buffer (generate-new-buffer name)
    (insert text)
    (lisp-mode)
    (current-buffer)))

(defun lisply-bridge-amend ()
  "Change the edit that awaits your approval, in Ediff.
Edit buffer B.  When you quit Ediff, you are asked whether to approve it."
  (interactive)
  (let* ((entry (lisply-bridge--choose "job that awaits approval" :approval))
         (patch (or (lisply-bridge--entry-patch entry) (user-error "Only an edit can be amended")))
         (file (lisply-bridge--entry-file entry))
         (name (file-name-nondirectory file))
         (seen (lisply-bridge--file-text file))
         (windows (current-window-configuration)))
    (unless (buffer-live-p (cdr (lisply-bridge--entry-amendment entry)))
      (setf (lisply-bridge--entry-amendment entry)
            (cons seen (lisply-bridge--scratch-copy
                        (format "*%s, amended*" name)
                        (or (lisply-bridge--patched seen patch)
                            (user-error "That form has changed in %s since" name))))))
    (let* ((old (lisply-bridge--scratch-copy (format "*%s, as it is*" name) seen))
           (finish (lambda ()
                     (kill-buffer old)
                     (set-window-configuration windows)
                     (when (y-or-n-p "Approve the edit as it now is? ")
                       (lisply-bridge--approve entry)))))
      (with-current-buffer old (setq buffer-read-only t))
      (ediff-buffers old (cdr (lisply-bridge--entry-amendment entry))
                     (list (lambda () (add-hook 'ediff-after-quit-hook-internal finish nil t)))))))


;;;; Reviewing the agents' changes

(defvar-local lisply-bridge--reviewed nil
  "The link whose changes this buffer lists.")

(defvar-local lisply-bridge--changes nil
  "The changes that this buffer lists, newest first, as the Lisp gave them.")

(defvar lisply-bridge--changes-timer nil
  "The timer that is about to refresh the list of changes.")

(defvar lisply-bridge-changes-mode-map
  (let ((map (make-sparse-keymap)))
    (pcase-dolist (`(,key . ,command)
                   '(("n" . lisply-bridge-next) ("p" . lisply-bridge-previous)
                     ("RET" . lisply-bridge-visit-change) ("v" . lisply-bridge-visit-change)
                     ("r" . lisply-bridge-revert) ("R" . lisply-bridge-revert-all)
                     ("k" . lisply-bridge-keep) ("w" . lisply-bridge-write-change)
                     ("m" . lisply-bridge-send)))
      (define-key map (kbd key) command))
    map)
  "Keymap of the list of changes.")

(define-derived-mode lisply-bridge-changes-mode special-mode "Changes"
  "List what the agents have changed in the image, to keep or revert.

\\{lisply-bridge-changes-mode-map}"
  (buffer-disable-undo)
  (setq-local revert-buffer-function (lambda (&rest _) (lisply-bridge--fetch-changes)))
  (setq header-line-format " r revert  R all  k keep  w write to file  v visit"))

;;;###autoload
(defun lisply-bridge-changes ()
  "List what the agents have changed in the image, also if they have left."
  (interactive)
  (let ((link (lisply-bridge--current-link))
        (inhibit-read-only t))
    (pop-to-buffer lisply-bridge--changes-name)
    (lisply-bridge-changes-mode)
    (erase-buffer)
    (insert "Asking the Lisp...\n")
    (goto-char (point-min))
    (setq lisply-bridge--reviewed link
          default-directory (file-name-as-directory (car (lisply-bridge--link-projects link))))
    (lisply-bridge--fetch-changes)))

(defun lisply-bridge--reviewed-link ()
  "Return the link of this list, whose image must still be shared."
  (or (car (memq lisply-bridge--reviewed lisply-bridge--links))
      (user-error "That image is no longer shared")))

(defun lisply-bridge--review (command &optional then otherwise)
  "Have the image of this list carry out COMMAND, and call THEN on its answer.
THEN defaults to refreshing the list.  OTHERWISE gets the text of an error."
  (let ((link (lisply-bridge--reviewed-link))
        (buffer (current-buffer)))
    ;; Not queued, as it may compile for long.
    (lisply-bridge--send
     (lisply-bridge--link-connection link) t (apply #'lisply-bridge--form "review" command)
     (lambda (answer problem)
       (when (and (buffer-live-p buffer)
                  (eq link (buffer-local-value 'lisply-bridge--reviewed buffer)))
         (with-current-buffer buffer
           (cond ((and problem otherwise) (funcall otherwise problem))
                 (problem (lisply-bridge--message "The Lisp refused: %s" problem))
                 (then (funcall then answer))
                 (t (lisply-bridge--fetch-changes)))))))))

(defun lisply-bridge--their-file (file)
  "Return the name that the Lisp of this list has for our FILE."
  (lisply-bridge--let ((slime-dispatching-connection
                        (lisply-bridge--link-connection lisply-bridge--reviewed)))
    (lisply-bridge--call slime-to-lisp-filename file)))

(defun lisply-bridge--our-file (file)
  "Return our name for a FILE of the Lisp of this list."
  (lisply-bridge--let ((slime-dispatching-connection
                        (lisply-bridge--link-connection lisply-bridge--reviewed)))
    (lisply-bridge--call slime-from-lisp-filename file)))

(defun lisply-bridge--fetch-changes ()
  "Ask the Lisp for the list in this buffer, and then draw it."
  (lisply-bridge--review
   (list :list (mapcar (lambda (buffer) (lisply-bridge--their-file (buffer-file-name buffer)))
                       (lisply-bridge--buffers lisply-bridge--reviewed)))
   #'lisply-bridge--draw-changes))

(defun lisply-bridge--refresh-changes-soon ()
  "Refresh the review buffer in a moment, if it is in view."
  (when (and (get-buffer-window lisply-bridge--changes-name t)
             (not (memq lisply-bridge--changes-timer timer-list)))
    (setq lisply-bridge--changes-timer
          (run-at-time 1 nil (lambda ()
                               (ignore-errors
                                 (with-current-buffer lisply-bridge--changes-name
                                   (lisply-bridge--fetch-changes))))))))

(defun lisply-bridge--diff (old new)
  "Return the lines of OLD and NEW, marked where they differ."
  (cl-flet ((lines (text) (split-string (string-trim (or text "") "[\r\n]+") "\r?\n"))
            (mark (sign face lines)
              (mapconcat (lambda (line) (propertize (concat sign line "\n") 'face face)) lines "")))
    (let* ((old (and old (not (string-blank-p old)) (lines old)))
           (new (and new (not (string-blank-p new)) (lines new)))
           (head (or (cl-mismatch old new :test #'equal) (length old)))
           (tail (or (cl-mismatch (reverse (nthcdr head old)) (reverse (nthcdr head new))
                                  :test #'equal)
                     0)))
      (lisply-bridge--clip
       (concat (mark " " 'diff-context (last (seq-take new head) 3))
               (mark "-" 'diff-removed (butlast (nthcdr head old) tail))
               (mark "+" 'diff-added (butlast (nthcdr head new) tail))
               (mark " " 'diff-context (seq-take (last new tail) 3)))
       5000))))

(defun lisply-bridge--edits-of (change)
  "Return the (FILE . PATCH) of each edit in CHANGE, newest first."
  (mapcar (lambda (edit) (cons (lisply-bridge--our-file (car edit)) (cdr edit)))
          (plist-get change :patches)))

(defun lisply-bridge--change-diff (change)
  "Return the diffs of CHANGE."
  (concat
   (mapconcat (pcase-lambda (`(,_ ,lead ,old ,new ,trail))
                (let ((lead (car (last (split-string lead "\n"))))
                      (trail (car (split-string trail "\n"))))
                  (lisply-bridge--diff (concat lead old trail) (concat lead new trail))))
              (seq-take (reverse (plist-get change :patches)) 20) "")
   (mapconcat (lambda (definition)
                (lisply-bridge--diff (plist-get definition :old) (plist-get definition :code)))
              (plist-get change :definitions) "")))

(defun lisply-bridge--standing (change)
  "Return words that say whether a file has CHANGE."
  (string-join
   (seq-uniq
    (or (mapcar (pcase-lambda (`(,file . ,patch))
                  (format (if (lisply-bridge--patched (lisply-bridge--file-text file)
                                                      (lisply-bridge--reversed patch))
                              "in %s"
                            "changed since in %s")
                          (file-relative-name file)))
                (lisply-bridge--edits-of change))
        (mapcar (lambda (definition)
                  (cl-destructuring-bind (&key file line same &allow-other-keys)
                      (plist-get definition :filed)
                    (cond (file (format "%s %s:%d" (if same "as in" "differs from")
                                        (file-relative-name (lisply-bridge--our-file file)) line))
                          ((plist-get definition :writable) "in no open or loaded file")
                          (t "only in the image"))))
                (plist-get change :definitions))
        '("loaded from a file")))
   "; "))

(defun lisply-bridge--reword (replaced)
  "Return REPLACED, which is written for an agent, in words for the person."
  (replace-regexp-in-string
   "the person's\\|\\<yours\\>" (lambda (whose) (if (equal whose "yours") "its own" "yours"))
   replaced t t))

(defun lisply-bridge--change-text (change)
  "Return the entry for CHANGE."
  (cl-destructuring-bind (&key time agent title replaced superseded &allow-other-keys) change
    (propertize
     (concat (propertize (format-time-string "%a %T " time) 'face 'shadow)
             (propertize agent 'face 'lisply-bridge-agent) " " (propertize title 'face 'bold)
             (format " [%s%s]\n" (lisply-bridge--standing change)
                     (if superseded "; replaced since" ""))
             (and replaced (propertize (format "replaced %s\n" (lisply-bridge--reword replaced))
                                       'face 'shadow))
             (lisply-bridge--change-diff change) "\n")
     'lisply-bridge-change change 'lisply-bridge-link lisply-bridge--reviewed)))

(defun lisply-bridge--draw-changes (changes)
  "Fill this buffer with a list.
It is of CHANGES.  Each point stays on its change, so keys hit that."
  (cl-flet ((id-at (position) (plist-get (get-text-property position 'lisply-bridge-change) :id)))
    (let ((inhibit-read-only t)
          (here (id-at (point)))
          (windows (mapcar (lambda (window) (cons window (id-at (window-point window))))
                           (get-buffer-window-list nil nil t)))
          (starts nil))
      (setq lisply-bridge--changes (seq-sort-by (lambda (one) (plist-get one :time)) #'> changes))
      (erase-buffer)
      (insert (format "Agents have %s to review in %s.\n\n"
                      (if changes (lisply-bridge--count (length changes) "change") "no changes")
                      (lisply-bridge--link-name lisply-bridge--reviewed)))
      (push (cons nil (point)) starts)
      (dolist (change lisply-bridge--changes)
        (push (cons (plist-get change :id) (point)) starts)
        (insert (lisply-bridge--change-text change)))
      (cl-flet ((start (id) (cdr (or (assoc id starts) (assoc nil starts)))))
        (goto-char (start here))
        (pcase-dolist (`(,window . ,id) windows) (set-window-point window (start id))))
      (set-buffer-modified-p nil))))

(defun lisply-bridge--change-at-point ()
  "Return the change that is listed at point."
  (lisply-bridge--reviewed-link)
  (or (get-text-property (point) 'lisply-bridge-change) (user-error "No change here")))

(defun lisply-bridge-visit-change ()
  "Visit the place in a file of the change at point, or else show its text."
  (interactive nil lisply-bridge-changes-mode)
  (let* ((change (lisply-bridge--change-at-point))
         (definitions (plist-get change :definitions))
         (filed (seq-some (lambda (one) (plist-get one :filed)) definitions)))
    (pcase (car (lisply-bridge--edits-of change))
      (`(,file ,lead ,_ ,new ,_)
       (find-file-other-window file)
       (goto-char (point-min))
       (cl-flet ((seek (text) (search-forward (string-replace "\r" "" text) nil t)))
         (when (or (seek (concat lead new)) (seek new))
           (backward-char (length (string-replace "\r" "" new))))))
      ((guard filed)
       (find-file-other-window (lisply-bridge--our-file (plist-get filed :file)))
       (goto-char (lisply-bridge--line-start (plist-get filed :line))))
      (_ (pop-to-buffer (lisply-bridge--scratch-copy
                         (format "*%s*" (plist-get change :title))
                         (mapconcat (lambda (one) (plist-get one :code)) definitions "\n\n")))))))

(defun lisply-bridge--as-lisp-reads (texts)
  "Return TEXTS, a file and versions of it, with the Lisp's name and line endings."
  (let* ((coding (lisply-bridge--coding (car texts)))
         (ending (if (eq 1 (coding-system-eol-type coding)) "\r\n" "\n")))
    (cons (lisply-bridge--their-file (car texts))
          (mapcar (lambda (text) (string-replace "\n" ending text)) (cdr texts)))))

(defun lisply-bridge--revert (changes &optional said)
  "Take back each change in turn, and then show what became of it.
CHANGES are still to do, and SAID has a line for each of the others."
  (if-let* ((change (car changes))
            (next (lambda (format &rest arguments)
                    (lisply-bridge--revert
                     (cdr changes) (cons (string-trim (apply #'format (concat "%s: " format)
                                                             (plist-get change :title) arguments))
                                         said)))))
      (pcase (condition-case problem
                 (lisply-bridge--rewrite (mapcar (pcase-lambda (`(,file . ,patch))
                                                   (cons file (lisply-bridge--reversed patch)))
                                                 (lisply-bridge--edits-of change)))
               (error (error-message-string problem)))
        ((and (pred stringp) why) (funcall next "Not reverted. %s." why))
        (files
         (lisply-bridge--review
          (list :revert (plist-get change :id) (mapcar #'lisply-bridge--as-lisp-reads files))
          (lambda (answer)
            (funcall next "%s" (if answer
                                   (concat "Reverted. " (car answer))
                                 "The image no longer has this change.")))
          (lambda (why)
            (pcase-dolist (`(,file ,text) files) (lisply-bridge--write file text))
            (funcall next "Not reverted. %s" why)))))
    (let ((text (string-join (reverse said) "\n")))
      (lisply-bridge--open-entry (lisply-bridge--link-person lisply-bridge--reviewed)
                                 :kind "revert" :text text)
      (lisply-bridge--message "%s" text)
      (lisply-bridge--fetch-changes))))

(defun lisply-bridge-revert ()
  "Take back the change at point, in the image and in its file."
  (interactive nil lisply-bridge-changes-mode)
  (lisply-bridge--revert (list (lisply-bridge--change-at-point))))

(defun lisply-bridge-revert-all ()
  "Take back every listed change, newest first."
  (interactive nil lisply-bridge-changes-mode)
  (lisply-bridge--reviewed-link)
  (let ((changes (or lisply-bridge--changes (user-error "No change is listed"))))
    (when (y-or-n-p (format "Revert %s? " (lisply-bridge--count (length changes) "change")))
      (lisply-bridge--revert changes))))

(defun lisply-bridge-keep ()
  "Accept the change at point, and take it off the list."
  (interactive nil lisply-bridge-changes-mode)
  (lisply-bridge--review (list :keep (plist-get (lisply-bridge--change-at-point) :id))))

(defun lisply-bridge--filing (definitions file)
  "Return the edits that put DEFINITIONS in their files, or at the end of FILE.
Ask for FILE if it is needed and nil."
  (let (edits new)
    (dolist (definition definitions)
      (cl-destructuring-bind (&key file filed same &allow-other-keys) (plist-get definition :filed)
        (cond (same)
              (file (push (list (lisply-bridge--our-file file) "" filed
                                (plist-get definition :code) "")
                          edits))
              ((plist-get definition :writable) (push (plist-get definition :code) new)))))
    (when new
      (let* ((file (expand-file-name (or file (read-file-name "Write it at the end of: "))))
             (text (lisply-bridge--file-text file)))
        (push (list file (substring text (max 0 (- (length text) 400))) ""
                    (concat (cond ((equal text "") "") ((string-suffix-p "\n" text) "\n") ("\n\n"))
                            (string-join (nreverse new) "\n\n") "\n")
                    "")
              edits)))
    edits))

(defun lisply-bridge-write-change (&optional file)
  "Write the change at point in place of what it replaced, or at the end of FILE."
  (interactive nil lisply-bridge-changes-mode)
  (let* ((change (lisply-bridge--change-at-point))
         (definitions (plist-get change :definitions))
         (edits (or (and (plist-get change :superseded)
                         (user-error "The image has a newer version, which this would overwrite"))
                    (lisply-bridge--filing definitions file)
                    (user-error "This change has no definition that the files lack"))))
    (lisply-bridge--rewrite edits)
    (lisply-bridge--review (list :written (plist-get change :id)
                                 (mapcar (pcase-lambda (`(,file . ,patch))
                                           (cons (lisply-bridge--their-file file) patch))
                                         edits)))
    (lisply-bridge--message "Wrote %s; the agent read this code in package %s"
                            (file-relative-name (caar edits))
                            (plist-get (car definitions) :package))))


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
  "Abort an agent's job, or withdraw a request that none has taken."
  (interactive)
  (let ((entry (lisply-bridge--choose "job in progress" :running :input :stopped
                                      :paused :approval :handed-over :queued)))
    (if (eq (lisply-bridge--entry-state entry) :queued)
        (lisply-bridge--withdraw-request entry)
      (lisply-bridge--control entry :cancel))))

(defun lisply-bridge-debug ()
  "Open an agent's job in SLDB, interrupting it if it is running.
There, restart 0 hands it back, and the agent learns of any other choice."
  (interactive)
  (let ((entry (lisply-bridge--choose "running or stopped job" :running :input :stopped)))
    (lisply-bridge--note-asking (lisply-bridge--entry-link entry) t)
    (lisply-bridge--control entry :debug)))

(defun lisply-bridge--approve (entry)
  "Approve the job of ENTRY, as the person has amended it."
  (unless (eq (lisply-bridge--entry-state entry) :approval)
    (user-error "The agent no longer waits for that"))
  (pcase-let* ((`(,seen . ,buffer) (lisply-bridge--entry-amendment entry))
               (text (and (buffer-live-p buffer)
                          (with-current-buffer buffer
                            (save-restriction (widen) (check-parens) (buffer-string))))))
    (apply #'lisply-bridge--control entry :approve
           (and text
                (not (equal text (lisply-bridge--patched seen (lisply-bridge--entry-patch entry))))
                (list :amends t :seen seen :amended text))))
  (lisply-bridge--message "Approved %s" (lisply-bridge--summary entry)))

(defun lisply-bridge-approve ()
  "Let the job that awaits your approval run."
  (interactive)
  (lisply-bridge--approve (lisply-bridge--choose "job that awaits approval" :approval)))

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
    (:careful "Agents ask before they replace what is yours, reset a variable, reload or exit")
    (_ "Agents work freely")))

(defun lisply-bridge--change-mode (function argument)
  "Have the listener's FUNCTION set the image's mode from ARGUMENT, and say so."
  (let ((link (lisply-bridge--current-link)))
    (lisply-bridge--enqueue
     link (lisply-bridge--form function argument)
     (pcase-lambda (`(,mode ,later))
       (setf (lisply-bridge--link-trust link) later)
       (lisply-bridge--message "%s: %s%s" (lisply-bridge--link-name link)
                               (lisply-bridge--describe-mode mode)
                               (if (or (eq mode later) (equal function "set-paused"))
                                   ""
                                 (concat ".  Once resumed: "
                                         (lisply-bridge--describe-mode later))))))))

(defun lisply-bridge-pause ()
  "Make the agents' new work wait until `lisply-bridge-resume'."
  (interactive)
  (lisply-bridge--change-mode "set-paused" t))

(defun lisply-bridge-resume ()
  "Let the agents go on, as they did before `lisply-bridge-pause'."
  (interactive)
  (lisply-bridge--change-mode "set-paused" nil))

(defun lisply-bridge-toggle-approval ()
  "Require your approval of each of the agents' evaluations, or stop doing so.
This is a courtesy between partners, not a sandbox."
  (interactive)
  (lisply-bridge--change-mode "toggle-trust" :approval))

(defun lisply-bridge-toggle-careful ()
  "Require your approval only for what you could lose by, or stop doing so.
Agents then ask before they replace a definition of yours, reset a
variable, reload or exit."
  (interactive)
  (lisply-bridge--change-mode "toggle-trust" :careful))

(defun lisply-bridge-offer ()
  "Offer the agents the debugger in this buffer, for one to take over.
If an agent has handed it to you, hand it back."
  (interactive nil sldb-mode sly-db-mode)
  (let ((link (or (lisply-bridge--debugger-link)
                  (user-error "Use this in the debugger that you want to offer"))))
    ;; Not queued, as this thread may be busy for long.
    (lisply-bridge--send
     (lisply-bridge--link-connection link) (lisply-bridge--lend link) (lisply-bridge--form "offer")
     (lambda (_value problem)
       (lisply-bridge--message "%s" (pcase problem
                                      ('nil "Offered; an agent may now take this debugger over")
                                      (:aborted "Handed back to the agent")
                                      (_ problem)))))))

(defun lisply-bridge--present-agents (link)
  "Return the agents of LINK that have said hello."
  (seq-filter #'lisply-bridge--agent-name (lisply-bridge--link-agents link)))

(defun lisply-bridge-checkpoint ()
  "Save the image with its data, so that an agent can restore it.
An agent's bridge does that if there is one, or else `lisply-bridge-program'."
  (interactive)
  (let* ((link (lisply-bridge--current-link))
         (project (car (lisply-bridge--link-projects link)))
         (pid (lisply-bridge--call slime-pid (lisply-bridge--link-connection link)))
         (printed ""))
    (if-let* ((agent (car (lisply-bridge--present-agents link))))
        (lisply-bridge--tell agent :checkpoint)
      (make-process
       :name "lisply-bridge checkpoint" :connection-type 'pipe :coding 'utf-8 :noquery t
       :command `(,@(lisply-bridge--required-command) "checkpoint" "--project" ,project
                  ,(number-to-string pid))
       :filter (lambda (_process text) (setq printed (concat printed text)))
       :sentinel (lambda (&rest _) (lisply-bridge--message "%s" (string-trim printed)))))
    (lisply-bridge--message "Saving a checkpoint of %s..." (lisply-bridge--link-name link))))

(defun lisply-bridge-move-to-copy ()
  "Move each agent into a copy of the image, which has its data.
What they evaluate there cannot change this image.  Files are still shared."
  (interactive)
  (dolist (agent (or (lisply-bridge--present-agents (lisply-bridge--current-link))
                     (user-error "No agent is in this image")))
    (lisply-bridge--tell agent :copy)))


;;;; The prefix map and the menu

;;;###autoload (autoload 'lisply-bridge-prefix-map "lisply-bridge" nil t 'keymap)
(defvar lisply-bridge-prefix-map (make-sparse-keymap)
  "This package's commands, for you to bind to a prefix key.")
(fset 'lisply-bridge-prefix-map lisply-bridge-prefix-map)

(let ((commands
       '(("j" "Share or Join an Image" lisply-bridge-start t)
         ("q" "Stop Sharing" lisply-bridge-stop (or lisply-bridge--links
                                                    (lisply-bridge--starting-p)))
         ("s" "Status" lisply-bridge-status t)
         nil
         ("m" "Send a Request..." lisply-bridge-send)
         ("f" "Fix This" lisply-bridge-fix)
         ("l" "Activity" lisply-bridge-activity t)
         ("c" "Review Changes" lisply-bridge-changes)
         nil
         ("y" "Approve" lisply-bridge-approve (lisply-bridge--entries :approval))
         ("e" "Amend..." lisply-bridge-amend (lisply-bridge--entries :approval))
         ("x" "Decline..." lisply-bridge-decline (lisply-bridge--entries :approval))
         ("a" "Answer..." lisply-bridge-answer (lisply-bridge--entries :asking))
         ("d" "Debug a Job" lisply-bridge-debug)
         ("i" "Interrupt a Job" lisply-bridge-interrupt)
         ("k" "Cancel a Job" lisply-bridge-cancel)
         nil
         ("P" "Pause" lisply-bridge-pause)
         ("R" "Resume" lisply-bridge-resume)
         ("C" "Toggle Careful Mode" lisply-bridge-toggle-careful)
         ("A" "Toggle Approval" lisply-bridge-toggle-approval)
         ("S" "Save a Checkpoint" lisply-bridge-checkpoint)
         ("M" "Move Agents to a Copy" lisply-bridge-move-to-copy))))
  (pcase-dolist (`(,key ,_ ,command) (remq nil commands))
    (define-key lisply-bridge-prefix-map key command))
  (easy-menu-add-item nil '("tools")
                      (cons "Lisply Bridge"
                            (mapcar (pcase-lambda (`(,key ,label ,command ,active))
                                      (if key
                                          (vector label command (or active 'lisply-bridge--links))
                                        "--"))
                                    commands))))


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
                              (mode :careful "careful")
                              (jobs "sent" nil :queued)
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
                    (lisply-bridge--call slime-pid connection) (lisply-bridge--link-port link))))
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
    (dolist (link lisply-bridge--links)
      (let ((start (point)))
        (lisply-bridge--insert-link link)
        (put-text-property start (point) 'lisply-bridge-link link)))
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
\;;;; A listener on loopback, for SWANK or Slynk, that requires a secret and survives bad clients.
\;;;;
\;;;; SWANK's own listener stops for good at a port probe or a wrong secret. This one reads each
\;;;; greeting on a thread of its own, and hands SWANK only the clients that pass. It is also where
\;;;; Emacs and the agents' runtimes, of whatever version, find each other.
\;;;;
\;;;; lisply-bridge.el carries a copy of this file, which scripts/generate keeps current. It loads
\;;;; that over an older version, so variables and exported functions must keep their meaning.

\(defpackage #:swank-bridge-listener
  (:use #:common-lisp)
  (:export #:start #:stop #:clients #:serve-alone #:prepare-host
           #:join #:leave #:set-mode #:set-paused #:toggle-trust #:trust #:tell #:offer
           #:send-request #:withdraw-request #:requests #:value #:review #:find-source
           #:*partners* #:*mode* #:*offers*))

\(in-package #:swank-bridge-listener)

\;;; Hosts
\;;;
\;;; A host is :SWANK or :SLYNK. Agents use the one that this file was loaded through. The other is
\;;; loaded beside it when a person needs it. Functions are called by SWANK's names.

\(defun host-symbol (host name)
  (let ((name (string name)))
    (when (eq host :slynk)
      (setf name (or (second (assoc name '((\"*SWANK-DEBUGGER-CONDITION*\"
                                            \"*SLYNK-DEBUGGER-CONDITION*\")
                                           (\"SLIME-SECRET\" \"SLY-SECRET\"))
                                    :test #'string=))
                     name)))
    (loop for package in (list host (if (eq host :slynk) :slynk-backend :swank/backend))
            thereis (and (find-package package) (find-symbol name package)))))

\(defun host-value (host name)
  (let ((symbol (host-symbol host name)))
    (and symbol (boundp symbol) (symbol-value symbol))))

\(defun host-call (host name &rest arguments)
  (apply (host-symbol host name) arguments))

\(defun current-host () (if (host-value :slynk :*emacs-connection*) :slynk :swank))
\(defun current-connection () (host-value (current-host) :*emacs-connection*))

\(defun host-of (connection)
  (if (typep connection (host-symbol :slynk :connection)) :slynk :swank))

\(defvar *home* (current-host))

\(defun call (name &rest arguments)
  (apply #'host-call *home* name arguments))

\(defmacro quietly (&body body)
  `(let* ((*standard-output* (make-broadcast-stream))
          (*error-output* *standard-output*))
     ,@body))

\(defun prepare-host (name loader &aux (host (intern name :keyword)))
  \"Load the host NAME from the file LOADER if need be. Return true if the caller is using it.\"
  (unless (find-package host)
    (quietly
      (load loader)
      (funcall (find-symbol \"INIT\" (format nil \"~a-LOADER\" name)))
      ;; Both then send the output of other threads to the REPL, or neither does.
      (when (eq t (host-value *home* :*globally-redirect-io*))
        (set (intern \"*GLOBALLY-REDIRECT-IO*\" host) t))))
  (eq host (current-host)))

\(defvar *socket* nil)
\(defvar *port* nil)
\(defvar *secret* nil)
\(defvar *thread* nil)
\(defvar *agents* '() \"The agents' connections. The hosts' lists hold only the people's.\")
\(defvar *lock* (call :make-lock :name \"swank-bridge listener\"))

\(defmacro with-lock (&body body)
  `(call :call-with-lock-held *lock* (lambda () ,@body)))

\(defun clients ()
  (append *agents* (host-value :swank :*connections*) (host-value :slynk :*connections*)))

\(defun ask-runtimes (name &rest arguments)
  \"The value of the function NAME in each version of the runtime that has it.\"
  (loop for package in (list-all-packages)
        for symbol = (and (eql 0 (search \"SWANK-BRIDGE-\" (package-name package)))
                          (find-symbol name package))
        when (and symbol (fboundp symbol))
          collect (apply symbol arguments)))

\;;; Who is here, and what they allow

\(defvar *partners* '() \"(connection . channel) of each Emacs that has joined, newest first.\")
\(defvar *mode* :free \"What the person allows: :PAUSED, or else the same as *TRUST*.\")
\(defvar *trust* (if (eq *mode* :approval) :approval :free) \":FREE, :CAREFUL or :APPROVAL.\")
\(defvar *chosen* (not (eq *mode* :free)) \"Whether a person has chosen the mode.\")
\(defvar *offers* '() \"(thread . condition) of each debugger that is offered to the agents.\")
\(defvar *requests* '() \"What people have sent and no agent has taken, oldest first.\")
\(defvar *values* '() \"(number . object) of the agents' latest results.\")
\(defvar *count* 0 \"The last number that was given to a request or a value.\")

\(defun tell (agent message)
  \"Give MESSAGE to the agent with this number or, if that is NIL, to all.\"
  (ask-runtimes \"HEAR-PERSON\" agent message)
  nil)

\(defun tell-partners (message)
  (loop for (connection . channel) in *partners*
        for host = (host-of connection)
        do (progv (list (host-symbol host :*emacs-connection*) (host-symbol host :*send-counter*))
               (list connection 0)
             (host-call host :send-to-emacs `(:channel-send ,channel ,message)))))

\(defun announce ()
  ;; A bridge that does not know of :CAREFUL then asks about everything.
  (tell nil (list :partners :count (length *partners*) :requests (length *requests*)
                            :mode (if (eq *mode* :careful) :approval *mode*)
                            :careful (eq *mode* :careful)))
  (tell-partners (list :mode *mode*)))

\(defun join (channel &rest modes)
  \"Have the agents report to this Emacs, on CHANNEL. If no mode is chosen, set MODES in turn.\"
  (let ((connection (current-connection)))
    (with-lock
      (watch-closing (current-host))
      (setf *partners* (acons connection channel (remove connection *partners* :key #'car)))
      (unless *chosen*
        (mapc #'set-mode (remove :free modes)))
      (announce)
      *mode*)))

\(defun leave (&optional (connection (current-connection)))
  \"The mode and the requests belong to the image, and stay.\"
  (with-lock
    (when (assoc connection *partners*)
      (unless (setf *partners* (remove connection *partners* :key #'car))
        (setf *offers* '() *values* '()))
      (announce))))

\(defun set-mode (mode)
  (check-type mode (member :free :careful :approval :paused))
  (with-lock
    (setf *mode* mode *chosen* t)
    (unless (eq mode :paused)
      (setf *trust* mode))
    (announce)
    mode))

\(defun set-paused (paused)
  \"Return the mode, and the one that holds when there is no pause.\"
  (with-lock (list (set-mode (if paused :paused *trust*)) *trust*)))

\(defun trust () *trust*)

\(defun toggle-trust (trust)
  (with-lock
    (setf *trust* (if (eq trust *trust*) :free trust))
    (set-paused (eq *mode* :paused))))

\(defun forget (connection)
  (with-lock (setf *agents* (remove connection *agents*)))
  (leave connection)
  (unless (eq (host-of connection) *home*)
    (ask-runtimes \"NOTE-CLOSED-GUEST\" connection)))

\(defun watch-closing (host)
  (pushnew 'forget (symbol-value (host-symbol host :*connection-closed-hook*))))

\;;; What the person gives the agents

\(defvar *hand-back* nil \"In a debugger that an agent has handed over, the way to give it back.\")

\(defun note-offer ()
  \"Mark this thread's debugger as offered, and return its condition.\"
  (let ((thread (call :current-thread))
        (condition (host-value (current-host) :*swank-debugger-condition*)))
    (with-lock
      (setf *offers* (acons thread condition
                            (remove-if (lambda (other)
                                         (or (eq other thread) (not (call :thread-alive-p other))))
                                       *offers* :key #'car))))
    condition))

\(defun offer ()
  \"Offer the agents the debugger that this thread is in.\"
  (when *hand-back*
    (funcall *hand-back*))
  (tell nil (list :offer :thread (call :thread-id (call :current-thread))
                         :type (symbol-name (class-name (class-of (note-offer)))))))

\(defun send-request (text context &key debugger (object nil object-p))
  \"Keep the person's TEXT until an agent takes it, and return its number. CONTEXT says what they
were looking at. With DEBUGGER, this thread's goes with it.\"
  (with-lock
    (when (>= (length *requests*) 100)
      (error \"No agent has taken the last 100 requests.\"))
    (let ((request (list :id (incf *count*) :text text :context context
                         :thread (and debugger (call :current-thread))
                         :objects (and object-p (list object)))))
      (setf *requests* (append *requests* (list request)))
      (tell-partners `(:agent 0 (:sent :id ,*count* :text ,text)))
      (announce)
      (tell nil (list :sent :text text)))
    (when (and debugger (not *hand-back*)) ; last, so that no agent sees the offer alone
      (note-offer)))
  (when (and debugger *hand-back*)
    (funcall *hand-back*)))

\(defun requests ()
  (loop for request in *requests* collect (subseq request 0 4)))

\(defun withdraw-request (id)
  \"Return true if no agent had taken it.\"
  (with-lock
    (let ((request (find id *requests* :key #'second)))
      (setf *requests* (remove request *requests*))
      (announce)
      (and request t))))

\(defun take-requests (agent)
  (with-lock
    (dolist (request *requests*)
      (tell-partners `(:agent ,agent (:taken :id ,(second request)))))
    (prog1 (shiftf *requests* '())
      (announce))))

\;;; What the person may look at

\(defun keep-value (object)
  \"Keep OBJECT among the last 50, and return the number that VALUE takes.\"
  (with-lock
    (setf *values* (acons (incf *count*) object (subseq *values* 0 (min 49 (length *values*)))))
    *count*))

\(defun value (number &optional (otherwise nil otherwise-p))
  (let ((found (assoc number *values*)))
    (cond (found (cdr found))
          (otherwise-p otherwise)
          (t (error \"That value is no longer kept.\")))))

\(defun review (command &rest arguments)
  \"Have each runtime carry out a COMMAND about its changes, and append the lists that they give.\"
  (reduce #'append (apply #'ask-runtimes \"REVIEW-FOR-PERSON\" command arguments)))

\(defun find-source (finder subject)
  \"As SLIME's FINDER, for a name or a frame's number, but with the text of an agent's definition.\"
  (let* ((host (current-host))
         (found (funcall finder subject)))
    (flet ((mend (location)
             (let ((text (and (or (eq (first location) :error)
                                  (equal (second location) '(:file \"<code>\")))
                              (find-if #'identity
                                       (ask-runtimes
                                        \"AGENTS-TEXT\"
                                        (if (stringp subject)
                                            (host-call host :parse-symbol subject
                                                       (host-value host :*buffer-package*))
                                            (first (host-call host :compute-backtrace
                                                              subject (1+ subject)))))))))
               (if text `(:location (:source-form ,text) (:position 1) nil) location))))
      (if (stringp subject)
          (loop for (what location) in found collect (list what (mend location)))
          (mend found)))))

\;;; When SLIME leaves, SWANK points the global streams at the newest connection. If that has no
\;;; REPL yet, they become NIL, and the next thread to print kills SBCL. Our hook runs before that.

\(defun repl-symbol (name)
  (find-symbol (string name) :swank-repl))

\(defun pass-on-global-streams (closed)
  (let ((holder (repl-symbol :*global-stdio-connection*))
        (successor (find-if (host-symbol :swank :connection.user-output)
                            (host-value :swank :*connections*))))
    (when (eq closed (symbol-value holder))
      (funcall (repl-symbol :revert-global-io-redirection))
      (set holder nil)
      (when successor
        (funcall (repl-symbol :maybe-redirect-global-io) successor)))))

\(defun guard-global-streams ()
  (symbol-macrolet ((hook (symbol-value (host-symbol :swank :*connection-closed-hook*))))
    (with-lock
      (unless (member 'pass-on-global-streams hook)
        ;; The first REPL would add SWANK's own hook, in front of ours.
        (quietly (host-call :swank :swank-require :swank-repl))
        (pushnew (repl-symbol :update-redirection-after-close) hook)
        (push 'pass-on-global-streams hook)))))

\;;; Listening

\(defun threads-p ()
  (eq (call :preferred-communication-style) :spawn))

\(defun read-greeting (stream)
  \"The first packet, if it comes soon and is short.\"
  (flet ((text (length)
           (let ((octets (make-array length :element-type '(unsigned-byte 8))))
             #+clisp (assert (socket:socket-status (cons stream :input) 2)) ; others are waiting
             (assert (= length (read-sequence octets stream)))
             (call :utf8-to-string octets))))
    (handler-case
        ;; SWANK's time-out does nothing on SBCL.
        (#+sbcl sb-sys:with-deadline #+sbcl (:seconds 10) #-sbcl progn
          (call :set-stream-timeout stream 10)
          (let ((length (parse-integer (text 6) :radix 16)))
            (when (<= 1 length 1024)
              (prog1 (text length)
                (call :set-stream-timeout stream nil)))))
      (serious-condition () nil))))

\(defun same-secret-p (given secret)
  \"Compare in a time that does not tell how much was right.\"
  (and given secret
       (= (length given) (length secret))
       (zerop (reduce #'logior (map 'list (lambda (a b) (logxor (char-code a) (char-code b)))
                                    given secret)))))

\(defun serve (host connection)
  ;; Without threads, SERVE-REQUESTS would run a REPL on our standard input too.
  (host-call host (if (threads-p) :serve-requests :handle-requests) connection))

\(defun admit-agent (socket stream style)
  \"Made by hand, so that the host neither lists the connection nor resets the debugger hook.\"
  (let ((connection (call (if style :make-multithreaded-connection :make-singlethreaded-connection)
                          :socket socket :socket-io stream :communication-style style
                          ;; An agent has no use for a search of them for macros.
                          :indentation-cache-packages (list-all-packages))))
    (with-lock (push connection *agents*))
    (serve *home* connection)))

\(defun admit-person (host socket stream style)
  (when (and style (eq host :swank))
    (ignore-errors (guard-global-streams))) ; this SWANK may have no contribs
  (let ((connection (host-call host :make-connection socket stream style)))
    (unless (eq host *home*)
      (host-call host :init-log-output)
      (with-lock (watch-closing host))
      (ask-runtimes \"NOTE-NEW-GUEST\"))
    (serve host connection)))

\(defun admit (socket stream)
  (let ((greeting (read-greeting stream))
        (style (and (threads-p) :spawn)))
    (flet ((secret-after-p (word)
             (same-secret-p greeting (and *secret* (concatenate 'string word *secret*)))))
      (cond ((secret-after-p \"agent \") (admit-agent socket stream style))
            ((secret-after-p \"swank \") (admit-person :swank socket stream style))
            ((secret-after-p \"slynk \") (admit-person :slynk socket stream style))
            ((or (secret-after-p \"\")
                 (same-secret-p greeting (ignore-errors (call :slime-secret))))
             (admit-person *home* socket stream style))
            (t (close stream :abort t))))))

\(defun accept (socket)
  (handler-case (call :accept-connection socket :external-format nil :buffering t)
    (error () (sleep 0.1))))            ; out of descriptors, perhaps

\(defun accept-clients (socket)
  (loop while (eq socket *socket*)
        do (let ((stream (accept socket)))
             (when stream
               (ignore-errors
                (call :spawn (lambda () (ignore-errors (admit socket stream)))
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
      (let ((socket (call :create-socket \"127.0.0.1\" 0 :backlog 64)))
        (call :init-log-output)
        (watch-closing *home*)
        (setf *socket* socket
              *port* (call :local-port socket)
              *secret* secret
              *thread* (and (threads-p)
                            (call :spawn (lambda () (accept-clients socket))
                                  :name \"swank-bridge listener\")))))
    (list *port* *secret*)))

\(defun stop (&optional keep-listening)
  \"Send the agents away, and lift the mode. People stay connected.
An image that nobody could otherwise reach again should KEEP-LISTENING.\"
  (let ((socket (and (not keep-listening) (with-lock (shiftf *socket* nil))))
        (agents *agents*))
    (when socket
      (setf *secret* nil)
      (ignore-errors (call :kill-thread *thread*))
      (ignore-errors (call :close-socket socket)))
    (tell nil '(:withdrawn))
    (setf *mode* :free *trust* :free *chosen* nil)
    (leave)
    ;; They leave when they hear that. One that has not, a moment later, is cut off.
    (call :spawn (lambda ()
                   (sleep 0.5)
                   (dolist (connection (intersection agents *agents*))
                     (call :close-connection connection nil nil)))
          :name \"swank-bridge disconnect\"))
  nil)

\(defparameter *version* 2 \"Raise this with each change that Emacs relies on. It is set last.\")
"
  "The Common Lisp that lets agents into an image.")
;; END GENERATED

(provide 'lisply-bridge)

;;; lisply-bridge.el ends here
