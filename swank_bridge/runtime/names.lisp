;;;; From text to packages and symbols, without reading, interning or evaluating.

(in-package #:swank-bridge-runtime)

(defun edit-distance (a b limit)
  "How many edits turn A into B, a swap of neighbours being one. NIL if more than LIMIT."
  (declare (string a b) (fixnum limit))
  (labels ((from (i j left)
             (declare (fixnum i j left))
             (cond ((> (abs (- (- (length a) i) (- (length b) j))) left) nil)
                   ((or (= i (length a)) (= j (length b))) t)
                   ((char-equal (char a i) (char b j)) (from (1+ i) (1+ j) left))
                   ((plusp left)
                    (or (from (1+ i) (1+ j) (1- left))
                        (from (1+ i) j (1- left))
                        (from i (1+ j) (1- left))
                        (and (< (1+ i) (length a))
                             (< (1+ j) (length b))
                             (char-equal (char a i) (char b (1+ j)))
                             (char-equal (char a (1+ i)) (char b j))
                             (from (+ i 2) (+ j 2) (1- left))))))))
    (and (from 0 0 limit)
         (loop for edits from 0 when (from 0 0 edits) return edits))))

(defun typo-distance (name candidate)
  (edit-distance name candidate (cond ((< (length name) 3) 0) ((< (length name) 7) 1) (t 2))))

(defun best (scored)
  "The items of the five lowest (score . item)."
  (let ((items (remove-duplicates (mapcar #'cdr (stable-sort scored #'< :key #'car))
                                  :from-end t :test #'equal)))
    (at-most 5 items)))

(defun our-package-p (package)
  (let ((name (package-name package)))
    (or (eq package (symbol-package 'our-package-p))
        (prefix-p "SWANK" name)
        (prefix-p "SLYNK" name))))

(defun status-in (package symbol)
  (multiple-value-bind (found status) (find-symbol (symbol-name symbol) package)
    (and (eq found symbol) status)))

(defun external-p (symbol)
  (and (symbol-package symbol)
       (eq :external (nth-value 1 (find-symbol (symbol-name symbol) (symbol-package symbol))))))

(defun accessible-p (symbol)
  (multiple-value-bind (found status) (find-symbol (symbol-name symbol))
    (and status (eq found symbol))))

(defun system-p (symbol)
  (and (symbol-package symbol) (system-package-p (symbol-package symbol))))

(defun suggestible-p (symbol)
  "False for internal symbols of the Lisp, of SWANK and of the bridge."
  (let ((package (symbol-package symbol)))
    (and package
         (not (keywordp symbol))
         (or (accessible-p symbol)
             (and (not (our-package-p package))
                  (or (external-p symbol) (not (system-package-p package))))))))

(defun defined-p (symbol)
  (or (fboundp symbol) (boundp symbol) (find-class symbol nil)))

(defun near-symbols (name test)
  "The printed names of symbols that pass TEST and are spelt like NAME, in any package."
  (let ((scored '()))
    (do-all-symbols (symbol)
      (let* ((other (symbol-name symbol))
             (distance (or (typo-distance name other)
                           (and (= (length other) (+ 2 (length name)))
                                (string-equal name (string-trim "*+" other))
                                1))))
        (when (and distance (suggestible-p symbol) (funcall test symbol)
                   (not (convention :internal symbol)))
          (push (cons (+ (* 4 distance)
                         (cond ((accessible-p symbol) 0)
                               ((system-p symbol) 3)
                               ((external-p symbol) 1)
                               (t 2)))
                      symbol)
                scored))))
    (mapcar #'brief (remove-duplicates (best scored)
                                       :from-end t
                                       :test (lambda (a b) ; as with LENGTH and SB-SEQUENCE:LENGTH
                                               (and (string= a b) (system-p a) (system-p b)))))))

(defun word-of-p (word name)
  (flet ((spaced (text)
           (format nil " ~a " (substitute-if-not #\Space #'alphanumericp text))))
    (search (spaced word) (spaced name) :test #'char-equal)))

(defun near-names (name others)
  "Those of the strings OTHERS that NAME may be a misspelling or a word of."
  (best (loop for other in others
              for distance = (or (typo-distance name other) (and (word-of-p name other) 3))
              when distance collect (cons distance other))))

(defun near-packages (name)
  (near-names name (loop for package in (remove-if #'our-package-p (list-all-packages))
                         append (cons (package-name package) (package-nicknames package)))))

(defun did-you-mean (names)
  (format nil "~@[ Did you mean ~{~a~^, ~}?~]" names))

(defun package-named (name)
  (let ((bare (string-trim "\"" (string-left-trim "#:" name))))
    (or (find-package name) (find-package bare) (find-package (string-upcase bare)))))

(defun require-package (name)
  (or (package-named name)
      (refuse :unknown-package "There is no package ~a.~a Nothing was evaluated."
              name (did-you-mean (near-packages (string-left-trim "#:" name))))))

(defun split-symbol (text)
  "The name and the package that TEXT spells."
  (multiple-value-bind (name prefix) (ignore-errors (tokenize-symbol-thoroughly text))
    (unless name
      (refuse :bad-argument "~s is not the name of a symbol." text))
    (values (coerce name 'simple-string)
            (cond ((null prefix) *package*)
                  ((string= prefix "") (find-package :keyword))
                  (t (require-package (coerce prefix 'simple-string)))))))

(defun refuse-name (name control &rest arguments)
  "Refuse as :NOT-FOUND, and suggest names that are like NAME, a string or a function name."
  (refuse :not-found "~?~a" control arguments
          (let ((text (string (name-symbol name))))
            (did-you-mean (append (remove text (convention :near text) :test #'string=)
                                  (near-symbols text #'defined-p))))))

(defun only-symbol-named (name)
  "The one symbol called NAME that the user or a library has defined, if there is just one."
  (let ((found (remove-if-not (lambda (symbol)
                                (and (suggestible-p symbol) (not (system-p symbol))
                                     (defined-p symbol) (not (convention :internal symbol))))
                              (remove-duplicates (find-all-symbols name)))))
    (and (null (rest found)) (first found))))

(defun require-symbol (text)
  "The symbol that TEXT spells. A bare name that the current package lacks is sought in others."
  (multiple-value-bind (name package) (split-symbol (string-left-trim "#'" text))
    (multiple-value-bind (symbol status) (find-symbol name package)
      (cond (status symbol)
            ((and (not (find #\: text)) (only-symbol-named name)))
            (t (refuse-name name "There is no symbol ~a in package ~a."
                            name (package-name package)))))))

(defun require-name (text)
  "The symbol, or the list (SETF symbol), that TEXT spells."
  (let ((text (string-trim '(#\Space #\Tab #\Newline) text)))
    (if (eql 0 (search "(setf " text :test #'char-equal))
        `(setf ,(require-symbol (string-trim " )" (subseq text 6))))
        (require-symbol text))))

(defun require-callable-name (text)
  "As REQUIRE-NAME, but a library may keep the function that TEXT stands for under another name."
  (or (convention :function (string-trim " " text)) (require-name text)))

(defun name-symbol (name)
  (if (consp name) (second name) name))

(defun require-function (name)
  (if (fboundp name) name (refuse-name name "~a is not a function." (brief name))))

(defun near-matches (condition)
  "For a condition about an undefined name, the names that may have been meant."
  (let* ((name (and (typep condition 'cell-error) (name-symbol (cell-error-name condition))))
         (test (typecase condition
                 (undefined-function #'fboundp)
                 (unbound-variable #'boundp)
                 (unbound-slot nil)
                 (t (lambda (symbol) (find-class symbol nil))))))
    (cond ((and name (symbolp name) test (not (convention :internal name)))
           (near-symbols (symbol-name name) test))
          ((and (typep condition 'package-error)
                (typep (package-error-package condition) '(or string (and symbol (not null)))))
           (near-packages (string (package-error-package condition)))))))
