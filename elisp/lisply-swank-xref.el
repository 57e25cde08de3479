;;; lisply-swank-xref.el --- Definitions and callers  -*- lexical-binding: t; -*-

;;; Commentary:

;; Emacs keeps no table of callers, so every loaded function is searched:
;; the expansion of an interpreted one, the constants of a byte-compiled
;; one.  Native code is opaque, and its .elc file stands in for it.

;;; Code:

(require 'bytecomp)                     ; For the `byte-opcode' properties.
(require 'lisply-swank-source)

(defconst lisply-swank--most-references 300)

(defun lisply-swank--mentions-p (code symbol)
  "Return non-nil if CODE, a form or a function object, has SYMBOL in it."
  (let ((pending (list code)) (budget 200000) (found nil))
    (while (and pending (not found) (> (cl-decf budget) 0))
      (let ((next (pop pending)))
        (cond ((eq next symbol) (setq found t))
              ((consp next) (push (cdr next) pending) (push (car next) pending))
              ((symbolp next))
              ((byte-code-function-p next) (push (append (aref next 2) nil) pending)))))
    found))

(defun lisply-swank--form-calls-p (form symbol)
  "Return non-nil if FORM, which is expanded, may call SYMBOL."
  (cl-flet ((any (forms) (cl-loop for (each) on forms
                                  thereis (lisply-swank--form-calls-p each symbol))))
    (pcase form
      (`(,(or 'quote 'function) ,(and (pred symbolp) name)) (eq name symbol))
      (`(quote . ,_) nil)
      (`(lambda ,_ . ,body) (any body))
      (`(,(or 'let 'let*) ,bindings . ,body)
       (or (any (mapcar (lambda (binding) (car-safe (cdr-safe binding))) bindings)) (any body)))
      (`(cond . ,clauses) (cl-some #'any clauses))
      (`(,head . ,_) (or (eq head symbol) (any form))))))

(defun lisply-swank--calls-p (function symbol)
  "Return non-nil if the object FUNCTION may call SYMBOL."
  (cond ((lisply-swank--interpreted-p function)
         (let ((body (cons 'progn (pcase function
                                    (`(closure ,_ ,_ . ,body) body)
                                    (`(lambda ,_ . ,body) body)
                                    (_ (aref function 1))))))
           (and (lisply-swank--mentions-p body symbol)
                (or (macrop symbol)
                    (condition-case nil
                        (let ((inhibit-message t))
                          (lisply-swank--form-calls-p (macroexpand-all body) symbol))
                      (error t))))))
        ((byte-code-function-p function) (lisply-swank--mentions-p function symbol))))

(defun lisply-swank--native-p (symbol)
  "Return non-nil if SYMBOL names a natively compiled function."
  (and (symbolp symbol) (subr-native-elisp-p (lisply-swank--definition symbol))))

(defun lisply-swank--native-callers (file symbol)
  "Return the native functions that call SYMBOL, going by the compiled FILE."
  (with-temp-buffer
    (let ((coding-system-for-read 'utf-8-emacs-unix))
      (insert-file-contents file))
    (when (save-excursion (search-forward (symbol-name symbol) nil t))
      (cl-loop for form = (ignore-errors (read (current-buffer)))
               while form
               append (pcase form
                        (`(defalias ',name ,definition . ,_)
                         (and (lisply-swank--native-p name)
                              (lisply-swank--mentions-p definition symbol)
                              (list name))))))))

(defun lisply-swank--callers (symbol)
  "Return the loaded functions that call SYMBOL."
  (let ((callers nil))
    (mapatoms (lambda (each)
                (when (and (fboundp each)
                           (lisply-swank--calls-p (lisply-swank--definition each) symbol))
                  (push each callers))))
    (pcase-dolist (`(,file . ,entries) load-history)
      (when (and (stringp file) (string-suffix-p ".elc" file)
                 (cl-some (lambda (entry) (lisply-swank--native-p (cdr-safe entry))) entries)
                 (file-readable-p file))
        (setq callers (append (lisply-swank--native-callers file symbol) callers))))
    (cl-remove-if (lambda (caller) (string-prefix-p "lisply-swank-" (symbol-name caller)))
                  (delete-dups callers))))

(defun lisply-swank--definitions (symbol)
  "Return a reference to each definition of SYMBOL."
  (cl-loop for (defined type kind) in `((,(fboundp symbol) defun
                                         ,(if (macrop symbol) "macro" "function"))
                                        (,(boundp symbol) defvar "variable")
                                        (,(facep symbol) defface "face")
                                        (,(cl-find-class symbol) define-type "type"))
           when defined
           collect (list :name (format "%s %s%s" kind symbol
                                       (if (and (eq type 'defun)
                                                (lisply-swank--primitive-p
                                                 (lisply-swank--definition symbol)))
                                           ", in Emacs's C source"
                                         ""))
                         :place (car (lisply-swank--places (list symbol) type)))))

(lisply-swank-define-operation "xref/find" (symbol kind)
  "List the definitions or the callers of SYMBOL, as KIND says."
  (let ((name (lisply-swank--require-name symbol)))
    `( :name ,(symbol-name name)
       ,@(pcase kind
           (:definitions (list :references (lisply-swank--definitions name)))
           (:callers
            (when (or (get name 'byte-opcode) (special-form-p name))
              (lisply-swank-refuse :unsupported "Compiled code keeps no trace of calls of %s."
                                   name))
            (let* ((callers (lisply-swank--callers name))
                   (omitted (max 0 (- (length callers) lisply-swank--most-references)))
                   (shown (butlast callers omitted)))
              (list :references (cl-loop for caller in shown
                                         for place in (lisply-swank--places shown 'defun name)
                                         collect (list :name (symbol-name caller) :place place))
                    :omitted omitted)))
           (_ (lisply-swank-refuse :unsupported "Emacs Lisp can find definitions and callers."))))))

(provide 'lisply-swank-xref)
;;; lisply-swank-xref.el ends here
