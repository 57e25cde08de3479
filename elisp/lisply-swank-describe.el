;;; lisply-swank-describe.el --- What Emacs knows about a name  -*- lexical-binding: t; -*-

;;; Commentary:

;; Each kind of question returns its answer as lines.  The help commands
;; are not used, since they would take over the person's *Help* buffer.

;;; Code:

(require 'help)
(require 'pp)
(require 'lisply-swank-eval)

(defconst lisply-swank--most-matches 300)

(defun lisply-swank--roles (symbol)
  "Return what SYMBOL names, in words."
  (string-join
   (delq nil (list (cond ((not (fboundp symbol)) nil)
                         ((special-form-p symbol) "special form")
                         ((macrop symbol) "macro")
                         ((get symbol 'cl--generic) "generic function")
                         ((commandp symbol) "command")
                         (t "function"))
                   (and (boundp symbol) (if (custom-variable-p symbol) "user option" "variable"))
                   (and (facep symbol) "face")
                   (and (cl-find-class symbol) "type")))
   ", "))

(defun lisply-swank--function-help (symbol)
  "Return (USAGE . DOCUMENTATION) for the function SYMBOL."
  (let ((text (ignore-errors (documentation symbol))))
    (or (help-split-fundoc text symbol)
        (let ((arguments (ignore-errors (help-function-arglist symbol t))))
          (cons (format "%s" (cons symbol (if (listp arguments) arguments '(...)))) text)))))

(defun lisply-swank--summary (symbol)
  "Return one line about SYMBOL."
  (let* ((help (and (fboundp symbol) (lisply-swank--function-help symbol)))
         (text (or (cdr help)
                   (ignore-errors (documentation-property symbol 'variable-documentation)))))
    (concat (or (car help) (symbol-name symbol)) "  " (lisply-swank--roles symbol)
            (and text (concat ": " (lisply-swank--cut (car (split-string text "\n")) 100))))))

(defun lisply-swank--list-symbols (text symbols describe)
  "Return a line by DESCRIBE for each of the SYMBOLS that TEXT matched."
  (unless symbols
    (lisply-swank--refuse-name text "matches no defined name"))
  (let ((more (max 0 (- (length symbols) lisply-swank--most-matches)))
        (sorted (cl-stable-sort (sort symbols #'string<) #'< ; Private names come last.
                                :key (lambda (symbol)
                                       (if (string-search "--" (symbol-name symbol)) 1 0)))))
    (append (mapcar describe (butlast sorted more))
            (and (> more 0) (list (format "... and %d more. Give more of the name." more))))))

(defun lisply-swank--matching (regexp)
  "Return the defined symbols that match REGEXP."
  (let ((case-fold-search t))
    (apropos-internal regexp #'lisply-swank--defined-p)))

(defun lisply-swank--describe-symbol (symbol)
  "Return lines about all that SYMBOL names."
  `(,(format "%s: %s" symbol (lisply-swank--roles symbol))
    ,@(when (fboundp symbol)
        (pcase-let ((`(,usage . ,text) (lisply-swank--function-help symbol)))
          (list usage text
                (when-let* ((file (symbol-file symbol 'defun)))
                  (format "Defined in %s" (or (lisply-swank--source-file file) file))))))
    ,@(when (boundp symbol)
        (list (format "Value: %s" (lisply-swank-brief (symbol-value symbol) 1000))
              (and (local-variable-if-set-p symbol) "Setting it makes it buffer-local.")
              (documentation-property symbol 'variable-documentation)))
    ,(and (facep symbol) (face-documentation symbol))
    ,@(and (cl-find-class symbol) (lisply-swank--describe-class symbol))))

(defun lisply-swank--describe-class (symbol)
  "Return lines about the structure or class named SYMBOL."
  (let ((class (cl-find-class symbol)))
    `(,(format "Type %s" symbol)
      ,(cl--class-docstring class)
      ,(when-let* ((parents (cl--class-parents class)))
         (format "Parents: %s" (mapconcat (lambda (parent) (symbol-name (cl--class-name parent)))
                                          parents ", ")))
      ,@(mapcar (lambda (slot)
                  (format "Slot %s, initially %s" (cl--slot-descriptor-name slot)
                          (lisply-swank-brief (cl--slot-descriptor-initform slot))))
                (cl--class-slots class)))))

(defun lisply-swank--describe-methods (symbol)
  "Return a line for each method of SYMBOL, a generic function or a type."
  (let ((generic (get symbol 'cl--generic)))
    (cl-loop for name in (if generic (list symbol) (cl-generic-all-functions symbol))
             append (cl-loop for method in (cl--generic-method-table (get name 'cl--generic))
                             for specializers = (cl--generic-method-specializers method)
                             when (or generic (memq symbol specializers))
                             collect (lisply-swank-brief
                                      `(cl-defmethod ,name ,@(cl--generic-method-qualifiers method)
                                         ,specializers)
                                      200))
             into lines
             finally return (cons (format "%d methods" (length lines)) lines))))

(defun lisply-swank--describe (text kind)
  "Return the lines that answer the question of KIND about TEXT."
  (pcase kind
    (:describe (lisply-swank--describe-symbol (lisply-swank--require-name text)))
    (:apropos (lisply-swank--list-symbols text (lisply-swank--matching (regexp-quote text))
                                          #'lisply-swank--summary))
    (:complete (lisply-swank--list-symbols
                text (lisply-swank--matching
                      (concat "\\`" (mapconcat #'regexp-quote (split-string text "-") "[^-]*-")))
                #'symbol-name))
    (:package (lisply-swank--list-symbols
               text (lisply-swank--matching (format "\\`%s\\(?:-[^-]\\|\\'\\)" (regexp-quote text)))
               #'lisply-swank--summary))
    (:class (lisply-swank--describe-class
             (lisply-swank--require-name text #'cl-find-class "is not a structure or a class")))
    (:methods (lisply-swank--describe-methods
               (lisply-swank--require-name
                text (lambda (symbol) (or (get symbol 'cl--generic) (cl-find-class symbol)))
                "is neither a generic function nor a type")))
    (:disassemble (let ((symbol (lisply-swank--require-name text #'fboundp "is not a function")))
                    (when (subrp (indirect-function symbol))
                      (lisply-swank-refuse :unsupported "%s is machine code, not byte code." text))
                    (with-temp-buffer
                      (disassemble symbol (current-buffer))
                      (list (buffer-string)))))
    (_ (lisply-swank-refuse :unsupported "Emacs Lisp cannot look up foreign names."))))

(lisply-swank-define-operation "describe/name" (symbol kind)
  "Answer the question of KIND about the name SYMBOL, as text."
  (let ((text-quoting-style 'grave))
    (lisply-swank-text-result (string-join (remq nil (lisply-swank--describe symbol kind)) "\n"))))

(lisply-swank-define-operation "describe/macroexpand" (code doubt depth)
  "Print the expansion of the form in CODE, to DEPTH."
  (let ((forms (lisply-swank-read-forms code doubt)))
    (unless (= (length forms) 1)
      (lisply-swank-refuse :bad-argument "The code must be one form. Wrap several in progn."))
    (let* ((form (caar forms))
           (expansion (lisply-swank-run form (pcase depth
                                               (:once #'macroexpand-1)
                                               (:full #'macroexpand)
                                               (:all #'macroexpand-all))
                                        form))
           (text (lisply-swank--print expansion nil nil)))
      (lisply-swank-text-result
       (concat (if (and (> (length text) 80) (lisply-swank--plain-p expansion))
                   (pp-to-string expansion)
                 text)
               (and (eq expansion form) (not (eq depth :all))
                    "\n; not a macro form, so it is unchanged"))))))

(provide 'lisply-swank-describe)
;;; lisply-swank-describe.el ends here
