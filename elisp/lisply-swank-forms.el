;;; lisply-swank-forms.el --- What a top-level form defines and uses  -*- lexical-binding: t; -*-

;;; Commentary:

;; A form is expanded just far enough to see what loading it does.  The
;; result is a list of items, each (KIND SYMBOL . MORE):
;;
;;   function, macro, test, type, variable, constant
;;   (method GENERIC QUALIFIERS SPECIALIZERS)
;;   (expander SYMBOL PROPERTY)   how calls are inlined, set or matched
;;   (special SYMBOL)             a `defvar' without a value
;;   (named SYMBOL OPERATOR)      any other definition
;;   require, provide
;;   (set SYMBOL . PLACE)         an effect that the next such item replaces
;;   (hook HOOK FUNCTION), (advice SYMBOL FUNCTION)
;;   (effect VARIABLE)            any other effect; VARIABLE may be nil

;;; Code:

(require 'cl-lib)
(require 'subr-x)

(defconst lisply-swank--expander-properties
  '(compiler-macro byte-optimizer gv-expander pcase-macroexpander cl-deftype-handler))

(defun lisply-swank--symbols (form)
  "Return every symbol in FORM, which may be circular."
  (let ((seen (make-hash-table :test #'eq)) (pending (list form)) (found nil))
    (while pending
      (let ((next (pop pending)))
        (unless (or (null next) (gethash next seen))
          (puthash next t seen)
          (cond ((consp next) (push (cdr next) pending) (push (car next) pending))
                ((symbolp next) (push next found))
                ((vectorp next) (push (append next nil) pending))))))
    found))

(defun lisply-swank--used (form later)
  "Return the symbols that FORM is seen to call or to read.
With LATER, include those in the functions that it makes."
  (let ((pending (list form)) (budget 100000) (found nil))
    (while (and pending (> (cl-decf budget) 0))
      (let* ((next (pop pending))
             (head (car-safe next)))
        (cond ((symbolp next) (push next found))
              ((not (proper-list-p next)))
              ((eq head 'quote))
              ((eq head 'function) (when (consp (cadr next)) (push (cadr next) pending)))
              ((eq head 'lambda) (when later (push (cddr next) pending)))
              ((eq head '\`)
               (let ((parts (cdr next)))
                 (while (and parts (> (cl-decf budget) 0))
                   (let ((part (pop parts)))
                     (cond ((vectorp part) (push (append part nil) parts))
                           ((atom part))
                           ((memq (car part) '(\, \,@)) (push (cdr part) pending))
                           (t (push (car part) parts) (push (cdr part) parts)))))))
              (t (let ((calls (and (symbolp head)
                                   (string-match-p
                                    "\\`\\(?:map\\|seq-\\|cl-\\|-.\\|funcall\\|apply\\|sort\\)"
                                    (symbol-name head)))))
                   (dolist (part next)
                     (when (and calls (memq (car-safe part) '(quote function)) (consp (cdr part))
                                (or (symbolp (cadr part)) (eq (car part) 'function)))
                       (setq part (cadr part)))
                     (push (if (and calls (eq (car-safe part) 'lambda)) (cdr part) part)
                           pending)))))))
    (delq nil (delete-dups found))))

(defun lisply-swank--key (form)
  "Return FORM printed, so that comments and layout make no difference."
  (let ((print-length nil) (print-level nil) (print-circle t) (print-gensym t) (print-quoted t)
        (print-escape-newlines nil) (float-output-format nil))
    (prin1-to-string form)))

(defun lisply-swank--defines-p (item)
  "Return non-nil if ITEM is a definition that can be made again without loss."
  (memq (car item) '(function macro method test type expander named)))

(defun lisply-swank--effect-p (item)
  "Return non-nil if ITEM is an effect, and no definition."
  (memq (car item) '(set hook advice effect)))

(defun lisply-swank--specializers (arguments)
  "Return the specializers of a method that has ARGUMENTS."
  (mapcar (lambda (each) (if (eq (car-safe (car each)) '&context) each (cdr each)))
          (car (cl--generic-split-args arguments))))

(defun lisply-swank--call-items (form)
  "Return the items of FORM, a function call or a special form."
  (pcase form
    (`(,(or 'defalias 'fset) ',name ,value . ,_)
     `((function ,name) ,@(pcase value (`(cons 'macro . ,_) `((macro ,name))))))
    (`(cl-generic-define-method (,(or 'quote 'function) ,name) ',qualifiers ',arguments . ,_)
     `((method ,name ,qualifiers ,(lisply-swank--specializers arguments))))
    (`(,(or 'cl-struct-define 'eieio-defclass-internal) ',name . ,_) `((type ,name)))
    (`(,(or 'put 'function-put 'define-symbol-prop) ',name ',property ,_)
     `((,(if (memq property lisply-swank--expander-properties) 'expander 'set) ,name ,property)))
    (`(,(or 'define-error 'defvaralias 'autoload 'define-widget) ',name . ,_)
     `((named ,name ,(car form))))
    (`(,(or 'require 'provide) ',name . ,_) `((,(car form) ,name)))
    (`(setq . ,pairs)
     (cl-loop for (name value) on pairs by #'cddr
              collect (list (if (memq name (lisply-swank--symbols value)) 'effect 'set) name)))
    (`(,(or 'set 'set-default) ',name ,_) `((set ,name)))
    (`(,(or 'define-key 'keymap-set) ,(and (pred symbolp) map) ,key ,_) `((set ,map ,key)))
    (`(puthash ,(and (pred macroexp-const-p) key) ,_ ,(and (pred symbolp) table))
     `((set ,table ,key)))
    (`(add-hook ',hook (,(or 'quote 'function) ,(and (pred symbolp) name)) . ,_)
     `((hook ,hook ,name)))
    (`(advice-add (,(or 'quote 'function) ,symbol) ,_
                  (,(or 'quote 'function) ,(and (pred symbolp) name)) . ,_)
     `((advice ,symbol ,name)))
    (`(add-to-list ',name . ,_) `((effect ,name)))
    (_ '((effect nil)))))

(defun lisply-swank--analyse (form own-p)
  "Return what loading FORM would do, without evaluating it.
The value is (ITEMS INITS RUNS GUARDED).
INITS has the value form of each variable.  RUNS are the symbols that
loading FORM uses.  GUARDED is non-nil if it may skip a definition.
OWN-P tells the project's macros, whose effects count, from definers of
libraries, whose effects are part of the definition."
  (let ((items nil) (inits nil) (run nil) (guarded nil) (budget 5000))
    (cl-labels
        ((walk-all (forms guard) (dolist (each forms) (walk each guard)))
         (expand (form guard)
           (let ((outer (cl-shiftf items nil))
                 (outer-run run)
                 (definer (string-match-p "\\(?:\\`\\|-\\)def" (symbol-name (car form))))
                 (expansion (condition-case nil (macroexpand-1 form) (error form))))
             (if (eq expansion form) (push '(effect nil) items) (walk expansion guard))
             (when (and definer (cl-every #'lisply-swank--effect-p items)
                        (or (symbolp (cadr form)) (stringp (cadr form))))
               (setq items `((named ,(intern (format "%s" (cadr form))) ,(car form)))))
             (when (and definer (not (funcall own-p (car form))))
               (setq items (cl-remove-if #'lisply-swank--effect-p items)
                     run outer-run))
             (setq items (append items outer))))
         (walk (form guard)
           (pcase form
             ((guard (or (atom form) (not (proper-list-p form)) (< (cl-decf budget) 0))))
             (`(,(or 'quote 'function 'declare-function 'declare) . ,_))
             (`(defvar ,name) (push `(special ,name) items))
             (`(,(or 'defvar 'defcustom 'defconst) ,name ,value . ,_)
              (push (list (if (eq (car form) 'defconst) 'constant 'variable) name) items)
              (push (cons name value) inits))
             (`(ert-deftest ,name . ,_) (push `(test ,name) items) (when guard (setq guarded t)))
             (`(,(or 'progn 'prog1 'eval-and-compile 'eval-when-compile 'with-no-warnings) . ,body)
              (walk-all body guard))
             (`(,(or 'cl-eval-when 'with-suppressed-warnings) ,_ . ,body) (walk-all body guard))
             (`(,(or 'let 'let*) ,bindings . ,body) (push bindings run) (walk-all body guard))
             (`(,(or 'if 'and 'or) ,test . ,body) (push test run) (walk-all body t))
             (`(cond . ,clauses)
              (dolist (clause clauses) (push (car clause) run) (walk-all (cdr clause) t)))
             (`(,(and (pred symbolp) (pred macrop)) . ,_) (expand form guard))
             (_ (let ((found (lisply-swank--call-items form)))
                  (when (and guard (cl-some #'lisply-swank--defines-p found))
                    (setq guarded t))
                  (push form run)
                  (setq items (append (reverse found) items)))))))
      (let ((inhibit-message t) (message-log-max nil))
        (condition-case nil (walk form nil) (error (push '(effect nil) items)))))
    (list (delete-dups (nreverse items)) inits
          (lisply-swank--used (cons 'progn (append (mapcar #'cdr inits) run)) nil)
          guarded)))

(defun lisply-swank--argument-counts (form name)
  "Return the number of arguments in each call of NAME seen in FORM."
  (let ((pending (list form)) (budget 100000) (counts nil))
    (while (and pending (> (cl-decf budget) 0))
      (pcase (pop pending)
        ((pred (not proper-list-p)))
        (`(,(or 'quote '\` 'thread-first 'thread-last '-> '->> 'should-error) . ,_))
        (`(,(or 'defun 'defmacro 'defsubst 'cl-defun 'ert-deftest) ,_ ,_ . ,body)
         (setq pending (append body pending)))
        (`(,(or 'lambda 'dolist 'dotimes) ,first . ,body)
         (setq pending (append (and (proper-list-p first) (cdr first)) body pending)))
        (`(,(or 'let 'let* 'when-let 'when-let* 'if-let 'if-let*)
           ,(and (pred proper-list-p) bindings) . ,body)
         (setq pending
               (append (mapcar (lambda (each) (car-safe (cdr-safe each))) bindings) body pending)))
        (call (when (eq (car call) name)
                (push (length (cdr call)) counts))
              (setq pending (append call pending)))))
    counts))

(provide 'lisply-swank-forms)
;;; lisply-swank-forms.el ends here
