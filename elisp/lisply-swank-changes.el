;;; lisply-swank-changes.el --- Recording what an agent changes  -*- lexical-binding: t; -*-

;;; Commentary:

;; Before forms run, the sites that their text points to are read.  The
;; cells that differ afterwards are their change.  What a called function
;; assigns, and what is changed inside an object, are not seen.

;;; Code:

(require 'lisply-swank-cells)

(cl-defstruct (lisply-swank--saved (:constructor lisply-swank--make-saved) (:copier nil))
  key site before extra
  after                                 ; As tokens.
  maker)                                ; See `lisply-swank--maker-function'.

(cl-defstruct (lisply-swank--change (:constructor lisply-swank--make-change) (:copier nil))
  id session forms
  how                                   ; `:compiled', `:filed' for an edit, `:loaded' or nil.
  cells                                 ; Each is a `lisply-swank--saved'.
  definitions                           ; (LABEL FORM . TEXT), for the journal.
  assigned                              ; Variables that it sets outside any definition.
  customizes                            ; Whether it sets options by their `:set' functions.
  recent                                ; Whether it uses *, ** or ***.
  edited                                ; Whether its file has been edited back.
  (weight 0))                           ; Roughly, the bytes of old values that it keeps.

(defvar lisply-swank--changes nil "Those that can be taken back, newest first.")
(defvar lisply-swank--change-count 0)
(defconst lisply-swank--most-changes 200)
(defvar lisply-swank--room-for-old-values (* 128 1024 1024))

(defvar lisply-swank--maker-function #'ignore
  "Says who made what a symbol names: a file's name, `agent', `other' or nil.")


;;;; Choosing the sites

(defconst lisply-swank--setters
  '( defalias fset fmakunbound byte-compile eval autoload set set-default makunbound defvaralias
     set-default-toplevel-value put function-put cl-remprop setplist define-error make-obsolete
     advice-add advice-remove trace-function trace-function-foreground trace-function-background
     untrace-function add-function remove-function ert-delete-test face-spec-set custom-set-faces)
  "Operators that change what a symbol names.")

(defconst lisply-swank--customizers
  '(setopt--set customize-set-variable custom-set-variables custom-declare-variable))

(defun lisply-swank--expansion (form)
  "Return FORM expanded once, if its macro may define or assign.  Else return nil."
  (let ((operator (car form)))
    (and (symbolp operator) (macrop operator)
         (or (string-match-p (rx (or (: (or bos "-") "def")
                                     (: bos (? "cl-") (or "set" "pset" "push" "pop" "incf" "decf"
                                                          "callf" "rotatef" "shiftf"))))
                             (symbol-name operator))
             (funcall lisply-swank--maker-function operator))
         (let ((inhibit-message t) (message-log-max nil) (standard-output #'ignore))
           (ignore-errors (macroexpand-1 form))))))

(defun lisply-swank--key-site (map form)
  "Return a list of the site of a key in MAP, if FORM plainly gives that key."
  (when-let* (((symbolp map))
              (key (pcase form
                     (`(kbd ,(and (pred stringp) text)) (ignore-errors (kbd text)))
                     ((pred arrayp) form))))
    `((key ,map ,key))))

(defun lisply-swank--call-sites (form)
  "Return the sites that FORM, a call or a special form, names in its arguments."
  (pcase form
    (`(setq . ,pairs)
     (cl-loop for (name) on pairs by #'cddr
              when (symbolp name) append `((variable ,name) (locals ,name))))
    (`(,(or 'defvar 'defconst) ,(and (pred symbolp) name) ,_ . ,_)
     `((variable ,name) (symbol ,name)))
    (`(,(or 'make-local-variable 'kill-local-variable) ',(and (pred symbolp) name))
     `((locals ,name)))
    (`(,(or 'add-hook 'remove-hook 'add-to-list) ',(and (pred symbolp) name) . ,_)
     (let ((size (proper-list-p (car (lisply-swank--global-value name)))))
       `((,(if (and size (< size 2000)) 'members 'variable) ,name) (locals ,name))))
    (`(define-key ,map ,key . ,_) (lisply-swank--key-site map key))
    (`(,(or 'keymap-set 'keymap-unset) ,map ,key . ,_) (lisply-swank--key-site map `(kbd ,key)))
    (`(,(or 'global-set-key 'global-unset-key) ,key . ,_) (lisply-swank--key-site 'global-map key))
    (`(,(or 'keymap-global-set 'keymap-global-unset) ,key . ,_)
     (lisply-swank--key-site 'global-map `(kbd ,key)))
    (`(,(or 'set-face-attribute 'set-face-foreground 'set-face-background) ',face . ,_)
     `((face ,face)))))

(defun lisply-swank--quoted-symbols (datum)
  "Return the symbols near the top of DATUM, which may be large or circular."
  (cl-loop with pending = (list datum)
           repeat 400 while pending
           for next = (pop pending)
           if (consp next) do (push (cdr next) pending) (push (car next) pending)
           else if (and next (symbolp next) (not (keywordp next))) collect next))

(defun lisply-swank--sites (form change)
  "Return the sites that FORM may change, and note in CHANGE what else is seen."
  (let ((pending (list (list form))) (budget 5000) (sites nil) (quoted nil) (sets nil))
    (while (and pending (> (cl-decf budget) 0))
      (pcase-let ((`(,form . ,defining) (pop pending)))
        (cl-flet ((walk (forms defining)
                        (dolist (each forms) (push (cons each defining) pending))))
          (pcase form
            ((or '* '** '***) (setf (lisply-swank--change-recent change) t))
            ((or 'nil (pred (not proper-list-p))))
            (`(,(or 'function 'quote) ,(and (pred symbolp) name))
             (push name quoted)
             (setq sets (or sets (memq name lisply-swank--setters))))
            (`(quote ,datum) (setq quoted (nconc (lisply-swank--quoted-symbols datum) quoted)))
            ((and `(lambda . ,_) (guard defining)))
            (`(,operator . ,arguments)
             (let ((found (lisply-swank--call-sites form))
                   (expansion (lisply-swank--expansion form))
                   (defines (and (symbolp operator)
                                 (string-match-p
                                  "\\(?:\\`\\|-\\)def\\(?:[^ai]\\|alias\\|ine-[^k]\\)"
                                  (symbol-name operator)))))
               (when (memq operator lisply-swank--customizers)
                 (setf (lisply-swank--change-customizes change) t sets t))
               (when (or defines (memq operator lisply-swank--setters))
                 (setq sets t))
               (when (and (not defining) (eq operator 'setq))
                 (cl-callf2 append (mapcar #'cadr found) (lisply-swank--change-assigned change)))
               (setq sites (append found sites))
               (walk (cond ((and expansion (not (eq expansion form))) (list expansion))
                           ((symbolp operator) arguments)
                           (t form))
                     (or defining defines))))))))
    (dolist (symbol (and sets (delete-dups quoted)) sites)
      (push `(symbol ,symbol) sites)
      (unless (member `(members ,symbol) sites)
        (push `(variable ,symbol) sites)))))

(defun lisply-swank--watch (forms change)
  "Return (SITE MAKER . CELLS) for each site that FORMS, of CHANGE, may change."
  (cl-loop for site in (delete-dups (cl-loop for form in forms
                                             append (lisply-swank--sites form change)))
           for (sort symbol) = site
           for maker = (funcall lisply-swank--maker-function symbol)
           append (cl-loop for each in (pcase sort
                                         ('locals `((locals ,symbol ,@(buffer-list))))
                                         ('symbol `(,site (records ,symbol)))
                                         (_ `(,site)))
                           collect `(,each ,maker ,@(lisply-swank--cells each)))))


;;;; Finding what has changed

(defun lisply-swank--sort (saved)
  "Return the sort of the cell of SAVED."
  (car (lisply-swank--saved-key saved)))

(defun lisply-swank--owner (saved)
  "Return the symbol that has the cell of SAVED."
  (cadr (lisply-swank--saved-key saved)))

(defun lisply-swank--state (saved)
  "Return the state that the cell of SAVED has now."
  (cadr (assoc (lisply-swank--saved-key saved)
               (lisply-swank--cells (lisply-swank--saved-site saved)))))

(defun lisply-swank--left-as-p (saved state)
  "Return non-nil if the change of SAVED left its cell with STATE."
  (let ((after (lisply-swank--saved-after saved)))
    (and (= (length after) (length state))
         (cl-every #'eql after (mapcar #'lisply-swank--token state)))))

(defun lisply-swank--note-after (saved)
  "Take the present state of the cell of SAVED as what its change left."
  (setf (lisply-swank--saved-after saved)
        (mapcar #'lisply-swank--token (lisply-swank--state saved))))

(defun lisply-swank--find-saved (saved changes)
  "Return what is saved of the same cell as SAVED.
That is from the first of CHANGES to have it."
  (cl-loop for change in changes
           thereis (cl-find (lisply-swank--saved-key saved) (lisply-swank--change-cells change)
                            :key #'lisply-swank--saved-key :test #'equal)))

(defun lisply-swank--differences (watched)
  "Return what to save of each cell that is no longer as in WATCHED."
  (cl-loop for (site maker . before) in watched
           for after = (lisply-swank--cells site)
           append (cl-loop for key in (delete-dups (mapcar #'car (append before after)))
                           for (old extra) = (cdr (assoc key before))
                           for new = (cadr (assoc key after))
                           unless (or (and (= (length old) (length new)) (cl-every #'eql old new))
                                      (and (eq (car key) 'local) (not (buffer-live-p (nth 2 key)))))
                           collect (lisply-swank--make-saved
                                    :key key :site site :before old :extra extra :maker maker
                                    :after (mapcar #'lisply-swank--token new)))))

(defun lisply-swank--autoloaded-p (saved loads)
  "Return non-nil if a library filled the cell of SAVED.
LOADS are the new entries of `load-history'."
  (and (memq (lisply-swank--sort saved) '(function method property special))
       (let ((old (car (lisply-swank--saved-before saved))))
         (or (not old) (autoloadp old)))
       (cl-loop with symbol = (lisply-swank--owner saved)
                for (nil . elements) in loads
                thereis (or (memq symbol elements) (rassq symbol elements)))))

(defun lisply-swank--call-recording (forms how function on-close)
  "Call FUNCTION on a new change that is made HOW, to run FORMS.
However that ends, call ON-CLOSE on the change, which then has its cells."
  (let* ((change (lisply-swank--make-change :how how :forms forms
                                            :session (lisply-swank--this-session)))
         (watched (save-match-data (lisply-swank--watch forms change)))
         (count lisply-swank--change-count)
         (history (and watched (copy-sequence load-history))))
    (unwind-protect (funcall function change)
      (lisply-swank--shield
        (when-let* ((cells (lisply-swank--differences watched)))
          ;; Other changes may have been made while this one was stopped in the debugger.
          (let ((meanwhile (cl-remove-if (lambda (other) (<= (lisply-swank--change-id other) count))
                                         lisply-swank--changes))
                (loads (and (not (eq how :filed)) (cl-set-difference load-history history))))
            (setf (lisply-swank--change-cells change)
                  (cl-remove-if (lambda (saved)
                                  (or (lisply-swank--find-saved saved meanwhile)
                                      (lisply-swank--autoloaded-p saved loads)))
                                cells))))
        (save-match-data (funcall on-close change))))))


;;;; Keeping changes

(defun lisply-swank--rough-size (object &optional depth)
  "Return the bytes in OBJECT, at DEPTH, if its elements are like the first."
  (cl-flet ((many (count sample)
                  (* count (+ 16 (if (eql depth 4)
                                     0
                                   (lisply-swank--rough-size sample (1+ (or depth 0))))))))
    (cond ((stringp object) (string-bytes object))
          ((consp object) (many (safe-length object) (car object)))
          ((and (vectorp object) (> (length object) 0)) (many (length object) (aref object 0)))
          ((hash-table-p object)
           (many (* 2 (hash-table-count object))
                 (catch 'sample (maphash (lambda (_ value) (throw 'sample value)) object))))
          (t 0))))

(defun lisply-swank--keep-change (change)
  "Add CHANGE, and drop the oldest if they are too many or hold too much."
  (dolist (saved (lisply-swank--change-cells change))
    (when (memq (lisply-swank--sort saved) '(value local))
      (cl-incf (lisply-swank--change-weight change)
               (lisply-swank--rough-size (car (lisply-swank--saved-before saved))))))
  (setf (lisply-swank--change-id change) (cl-incf lisply-swank--change-count)
        lisply-swank--changes
        (cl-loop for each in (cons change lisply-swank--changes)
                 repeat lisply-swank--most-changes
                 sum (lisply-swank--change-weight each) into weight
                 while (or (eq each change) (<= weight lisply-swank--room-for-old-values))
                 collect each)))

(provide 'lisply-swank-changes)
;;; lisply-swank-changes.el ends here
