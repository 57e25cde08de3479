;;; lisply-swank.el --- Serve Emacs Lisp to an AI agent  -*- lexical-binding: t; -*-

;; Version: 0.1.0
;; Package-Requires: ((emacs "28.1"))
;; Keywords: lisp, tools
;; URL: https://example.org/swank-bridge

;;; Commentary:

;; Lets swank-bridge, an MCP server for live Lisp images, work in this
;; Emacs: evaluation, a debugger that waits, an inspector, look-ups,
;; the byte compiler and ERT.
;;
;; M-x lisply-swank-start serves, and M-x lisply-swank-stop ends that.
;; The listener is on loopback and wants a secret.  An agent that has the
;; secret can do all that you can do in Emacs.
;;
;; To add an operation, use `lisply-swank-define-operation' in a file of
;; its own, and require that file here.

;;; Code:

(require 'json)
(require 'lisply-swank-describe)
(require 'lisply-swank-edit)
(require 'lisply-swank-ert)
(require 'lisply-swank-inspect)
(require 'lisply-swank-server)
(require 'lisply-swank-undo)
(require 'lisply-swank-xref)

(defgroup lisply-swank nil
  "Serve Emacs Lisp to an AI agent."
  :group 'lisp
  :prefix "lisply-swank-")

(defcustom lisply-swank-port 0
  "The port on loopback to serve at, or 0 for any that is free."
  :type 'integer)

(defcustom lisply-swank-profile "skewed-emacs"
  "The profile by which bridges find this Emacs."
  :type 'string)

(defcustom lisply-swank-home nil
  "The bridge's state folder.  If nil, $SWANK_BRIDGE_HOME or ~/.swank-bridge.
On Windows, ~ stands for %USERPROFILE% here."
  :type '(choice (const :tag "Default" nil) directory)
  :risky t)


;;;; Serving from the person's Emacs

(defvar lisply-swank--record nil "The file that tells bridges of this Emacs.")

(defun lisply-swank--write-record (port secret)
  "Tell bridges, privately and atomically, that PORT takes SECRET."
  (let* ((user (or (and (eq system-type 'windows-nt) (getenv "USERPROFILE")) "~"))
         (home (cl-find-if (lambda (folder) (> (length folder) 0))
                           (list lisply-swank-home (getenv "SWANK_BRIDGE_HOME")
                                 (expand-file-name ".swank-bridge" user))))
         (folder (expand-file-name "images/" home))
         (file (format "%s%d-%d.json" folder (emacs-pid) port))
         (coding-system-for-write 'utf-8-unix)
         (json-null nil)
         (text (json-encode (list :format 1 :kind "served" :project nil
                                  :profile lisply-swank-profile :host "127.0.0.1" :port port
                                  :secret secret :pid (emacs-pid) :lisp (lisply-swank--lisp)
                                  :time (float-time)))))
    (with-file-modes #o700 (make-directory folder t))
    (let ((scratch (make-temp-file (concat folder ".record") nil ".tmp")))
      (write-region (concat text "\n") nil scratch nil 'silent)
      (rename-file scratch file t))
    (setq lisply-swank--record file)))

(defun lisply-swank--remove-record ()
  "Remove the file by which bridges find this Emacs."
  (when lisply-swank--record
    (ignore-errors (delete-file (cl-shiftf lisply-swank--record nil)))))

;;;###autoload
(defun lisply-swank-start ()
  "Let agents on this machine evaluate code in this Emacs, and return the port."
  (interactive)
  (unless (process-live-p lisply-swank--listener)
    (lisply-swank--remove-record)
    (lisply-swank--close)
    (let ((secret (lisply-swank--random-text)))
      (unwind-protect
          (lisply-swank--write-record (lisply-swank--listen lisply-swank-port secret) secret)
        (unless lisply-swank--record
          (lisply-swank--close))))
    (add-hook 'kill-emacs-hook #'lisply-swank--remove-record))
  (let ((port (process-contact lisply-swank--listener :service)))
    (message "lisply-swank: serving profile %s on port %d" lisply-swank-profile port)
    port))

;;;###autoload
(defun lisply-swank-stop ()
  "Stop serving, and cancel the jobs of all agents."
  (interactive)
  (remove-hook 'kill-emacs-hook #'lisply-swank--remove-record)
  (lisply-swank--remove-record)
  (lisply-swank--close)
  (message "lisply-swank: not serving"))


;;;; An Emacs that the bridge launches

(defconst lisply-swank--watchdog
  "while kill -0 $1 && kill -0 $2 && ! grep -qs '^State:.Z' /proc/$1/status
do sleep 1; done
for try in 1 2 3 4 5; do kill -USR2 $2 || exit; sleep 1; done"
  "A script that signals Emacs, $2, when its bridge, $1, has gone.
A job that computes would otherwise keep Emacs from ever noticing.")

(defun lisply-swank--parent ()
  "Return the id of the process that this one is a child of, if that lives.
Windows goes on naming a parent that has ended."
  (let* ((default-directory "/")
         (parent (alist-get 'ppid (process-attributes (emacs-pid)))))
    (and parent (or (not (eq system-type 'windows-nt)) (process-attributes parent))
         parent)))

(defun lisply-swank-batch ()
  "Serve the bridge that launched this Emacs, until it and all clients are gone.
The settings come on standard input.  Emacs cannot wait for the end of
that without blocking, so it watches for a change of parent instead."
  (let* ((bridge (lisply-swank--parent))
         (settings (read (read-from-minibuffer "")))
         (port (lisply-swank--listen 0 (plist-get settings :secret))))
    ;; In batch, the default ends Emacs at an error in a process filter.
    (setq command-error-function
          (lambda (problem context _caller)
            (message "%s%s" context (error-message-string problem))))
    (when (and bridge (not (eq system-type 'windows-nt)) (executable-find "sh"))
      (call-process "sh" nil 0 nil "-c" lisply-swank--watchdog "lisply-swank"
                    (number-to-string bridge) (number-to-string (emacs-pid))))
    (message "swank-bridge: listening on port %d" port)
    (while (or (plist-get settings :keep)
               lisply-swank--sessions
               (eql bridge (lisply-swank--parent)))
      (with-demoted-errors "Error: %S"
        (sleep-for 0.2)))
    (kill-emacs 0)))

(provide 'lisply-swank)
;;; lisply-swank.el ends here
