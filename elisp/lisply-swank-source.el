;;; lisply-swank-source.el --- Names, and where they are defined  -*- lexical-binding: t; -*-

;;; Commentary:

;; Source files are read into temporary buffers.  `find-function' would
;; visit them, and so run the person's hooks and move their point.

;;; Code:

(require 'lisply-swank-print)

(defvar jka-compr-verbose)

(defvar lisply-swank--sources (make-hash-table :test #'eq :weakness 'key)
  "The text of each function object that an agent has defined.")

(defun lisply-swank--defined-p (symbol)
  "Return non-nil if SYMBOL names a function, a variable, a face or a type."
  (or (fboundp symbol)
      (and (boundp symbol) (not (keywordp symbol)))
      (facep symbol)
      (cl-find-class symbol)))

(defun lisply-swank--near (name predicate)
  "Return a few names like NAME, of symbols that satisfy PREDICATE."
  (let ((most (if (> (length name) 5) 2 1)) (found nil))
    (mapatoms (lambda (symbol)
                (when (funcall predicate symbol)
                  (let ((distance (string-distance (downcase name) (symbol-name symbol))))
                    (when (<= distance most)
                      (push (cons distance (symbol-name symbol)) found))))))
    (mapcar #'cdr (butlast (cl-sort (copy-sequence found) #'< :key #'car)
                           (max 0 (- (length found) 3))))))

(defun lisply-swank--refuse-name (name complaint)
  "Refuse the operation because of NAME, a string, with COMPLAINT about it."
  (let ((near (remove name (lisply-swank--near name #'lisply-swank--defined-p))))
    (lisply-swank-refuse :not-found "%s %s.%s" name complaint
                         (if near (format " Did you mean %s?" (string-join near ", ")) ""))))

(defun lisply-swank--require-name (text &optional predicate complaint)
  "Return the symbol that TEXT names, which must be defined.
PREDICATE is a stricter test, and COMPLAINT says that it failed."
  (let* ((name (string-trim text "[ \t\n]*\\(?:#?'\\)?"))
         (symbol (intern-soft name)))
    (if (and (or symbol (equal name "nil"))
             (funcall (or predicate #'lisply-swank--defined-p) symbol))
        symbol
      (lisply-swank--refuse-name name (or complaint "is not defined")))))

(defun lisply-swank--definition (symbol)
  "Return the function object of SYMBOL, without its advice or macro wrapper."
  (let ((definition (symbol-function symbol)))
    (advice--cd*r (if (eq (car-safe definition) 'macro) (cdr definition) definition))))

(defun lisply-swank--interpreted-p (function)
  "Return non-nil if FUNCTION is an interpreted function object."
  (or (memq (car-safe function) '(closure lambda))
      (eq (type-of function) 'interpreted-function)))

(defun lisply-swank--primitive-p (function)
  "Return non-nil if FUNCTION, an object, is written in C."
  (and (subrp function) (not (with-no-warnings (subr-native-elisp-p function)))))

(defun lisply-swank--source-file (loaded)
  "Return the readable source of the file LOADED, or nil."
  (when (stringp loaded)
    (let ((source (replace-regexp-in-string "\\.elc\\'" ".el" loaded)))
      (cl-find-if #'file-readable-p (list source (concat source ".gz"))))))

(defun lisply-swank--place-at-point (file)
  "Return the place of point, in a buffer that has the text of FILE."
  (list :file file
        :line (line-number-at-pos)
        :column (1+ (- (point) (line-beginning-position)))
        :source (string-trim (buffer-substring (line-beginning-position) (line-end-position)))))

(defun lisply-swank--search-code (regexp &optional bound)
  "Move to the next match of REGEXP before BOUND, outside strings and comments."
  (cl-loop while (re-search-forward regexp bound t)
           for start = (match-beginning 0)
           unless (save-excursion (nth 8 (syntax-ppss start))) return (goto-char start)))

(defun lisply-swank--find-in-buffer (file symbol type mention)
  "Return the place in this text of FILE where SYMBOL is defined as TYPE.
With MENTION, prefer the place where the definition has that symbol."
  (goto-char (point-min))
  (if (not (lisply-swank--search-code
            (format "(\\(?:cl-\\)?%s[ \t\n]+['(]?%s\\_>"
                    (pcase type
                      ('defvar "def\\(?:var\\|c\\|ine-\\)[^ \t\n()]*")
                      ('defun "def\\(?:[^vcf \t\n()][^ \t\n()]*\\)")
                      (_ "def[^ \t\n()]*"))
                    (regexp-quote (symbol-name symbol)))))
      (list :file file)
    (let ((start (point))
          (end (ignore-errors (scan-sexps (point) 1))))
      (unless (and mention
                   (lisply-swank--search-code
                    (format "(?\\_<%s\\_>" (regexp-quote (symbol-name mention))) end))
        (goto-char start))
      (lisply-swank--place-at-point file))))

(defun lisply-swank--places (symbols type &optional mention)
  "Return the places that define SYMBOLS as TYPE, as in `symbol-file'.
With MENTION, a symbol, give where each definition first has that."
  (with-temp-buffer
    (set-syntax-table emacs-lisp-mode-syntax-table)
    (let ((case-fold-search nil) (parse-sexp-ignore-comments t) (inserted nil))
      (mapcar (lambda (symbol)
                (if-let* (((eq type 'defun))
                          (text (gethash (lisply-swank--definition symbol) lisply-swank--sources)))
                    (list :source (car (split-string text "\n")))
                  (when-let* ((file (lisply-swank--source-file (symbol-file symbol type))))
                    (unless (equal file (cl-shiftf inserted file))
                      (erase-buffer)
                      (let ((jka-compr-verbose nil))
                        (insert-file-contents file))
                      (syntax-ppss-flush-cache (point-min)))
                    (lisply-swank--find-in-buffer file symbol type mention))))
              symbols))))

(provide 'lisply-swank-source)
;;; lisply-swank-source.el ends here
