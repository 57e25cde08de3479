;;; lisply-swank-inspect.el --- The inspector  -*- lexical-binding: t; -*-

;;; Commentary:

;; It keeps no state but handles.  To teach it a type, add a method to
;; `lisply-swank-anatomy'.

;;; Code:

(require 'lisply-swank-debug)

(defconst lisply-swank--page-size 50)

(defun lisply-swank--numbered (summary sequence)
  "Return SUMMARY, and the elements of SEQUENCE as parts without labels."
  (cons summary (mapcar (lambda (element) (list "" element)) sequence)))

(cl-defgeneric lisply-swank-anatomy (object)
  "Return a phrase for what OBJECT is, followed by its parts.
A part is (LABEL VALUE), or (LABEL) if it has no value."
  (cond ((functionp object) (lisply-swank--function-anatomy object))
        ((recordp object) (lisply-swank--record-anatomy object))
        ((consp object) (lisply-swank--list-anatomy object))
        ((or (vectorp object) (bool-vector-p object))
         (lisply-swank--numbered (format "a %s of %d elements" (type-of object) (length object))
                                 object))
        (t (list (format "a %s" (type-of object))))))

(defun lisply-swank--function-anatomy (function)
  "Return the anatomy of FUNCTION."
  `("a function"
    ("arguments" ,(help-function-arglist function t))
    ("documentation" ,(ignore-errors (documentation function t)))
    ,@(cl-loop for binding in (cond ((eq (car-safe function) 'closure) (cadr function))
                                    ((consp function) nil)
                                    ((lisply-swank--interpreted-p function) (aref function 2)))
               when (consp binding)
               collect (list (format "closed over %s" (car binding)) (cdr binding)))))

(defun lisply-swank--record-anatomy (record)
  "Return the anatomy of RECORD, with the names of its slots if it has a class."
  (let* ((type (type-of record))
         (class (and (symbolp type) (cl-find-class type)))
         (names (mapcar #'cl--slot-descriptor-name (and class (cl--class-slots class)))))
    (cons (lisply-swank-brief type)
          (cl-loop for index from 1 below (length record)
                   for value = (aref record index)
                   collect (cons (if names (symbol-name (pop names)) "")
                                 (unless (and value (eq value (bound-and-true-p eieio--unbound)))
                                   (list value)))))))

(defun lisply-swank--list-anatomy (list)
  "Return the anatomy of LIST, which may be dotted or circular."
  (if-let* ((size (proper-list-p list)))
      (lisply-swank--numbered (format "a proper list of %d elements" size) list)
    (let ((seen (make-hash-table :test #'eq)) (parts nil))
      (while (and (consp list) (not (gethash list seen)))
        (puthash list t seen)
        (push (list "" (pop list)) parts))
      `(,(format "a %s list of %d elements" (if (consp list) "circular" "dotted") (length parts))
        ,@(nreverse parts)
        ,@(and (atom list) `(("tail" ,list)))))))

(cl-defmethod lisply-swank-anatomy ((string string))
  "Show STRING in pieces of 100 characters."
  (cons (format "a string of %d characters" (length string))
        (cl-loop for from from 0 below (length string) by 100
                 collect (list (format "from %d" from)
                               (substring string from (min (length string) (+ from 100)))))))

(cl-defmethod lisply-swank-anatomy ((table hash-table))
  "Show the entries of TABLE."
  (cons (format "an %s hash table of %d entries" (hash-table-test table) (hash-table-count table))
        (cl-loop for key being the hash-keys of table using (hash-values value)
                 collect (list (lisply-swank-brief key 60) value))))

(cl-defmethod lisply-swank-anatomy ((symbol symbol))
  "Show the cells of SYMBOL."
  `("a symbol"
    ("name" ,(symbol-name symbol))
    ("value" ,@(and (boundp symbol) (list (symbol-value symbol))))
    ("function" ,@(and (fboundp symbol) (list (symbol-function symbol))))
    ("plist" ,(symbol-plist symbol))))

(cl-defmethod lisply-swank-anatomy ((number integer))
  "Show NUMBER in other bases, and as a character."
  `(,(if (fixnump number) (format "an integer: #x%x, #o%o" number number) "an integer")
    ,@(and (characterp number) `(("character" ,(string number))))))

(cl-defmethod lisply-swank-anatomy ((buffer buffer))
  "Show the state of BUFFER."
  (if (not (buffer-live-p buffer))
      (list "a killed buffer")
    (with-current-buffer buffer
      `("a buffer"
        ("name" ,(buffer-name)) ("file" ,buffer-file-name) ("mode" ,major-mode)
        ("size" ,(buffer-size)) ("point" ,(point)) ("modified" ,(buffer-modified-p))
        ("process" ,(get-buffer-process buffer)) ("local variables" ,(buffer-local-variables))))))

(cl-defmethod lisply-swank-anatomy ((marker marker))
  "Show where MARKER points."
  `("a marker" ("buffer" ,(marker-buffer marker)) ("position" ,(marker-position marker))))

(cl-defmethod lisply-swank-anatomy ((overlay overlay))
  "Show the extent and properties of OVERLAY."
  `("an overlay"
    ("buffer" ,(overlay-buffer overlay)) ("start" ,(overlay-start overlay))
    ("end" ,(overlay-end overlay)) ("properties" ,(overlay-properties overlay))))

(cl-defmethod lisply-swank-anatomy ((window window))
  "Show what WINDOW displays."
  `("a window"
    ("buffer" ,(window-buffer window)) ("parameters" ,(window-parameters window))))

(cl-defmethod lisply-swank-anatomy ((process process))
  "Show the state of PROCESS."
  `("a process"
    ("name" ,(process-name process)) ("status" ,(process-status process))
    ("command" ,(process-command process)) ("buffer" ,(process-buffer process))))

(cl-defmethod lisply-swank-anatomy ((frame lisply-swank--frame))
  "Show the locals of FRAME."
  (unless (memq frame (lisply-swank--frames))
    (lisply-swank-refuse :bad-argument "That handle is a frame: give its job too."))
  (cons "a frame and its locals"
        (cl-loop for (name . value) in (lisply-swank--variables frame)
                 collect (list (symbol-name name) value))))

(defun lisply-swank--part (object name)
  "Return the value of the part of OBJECT that has NAME as its number or label."
  (let* ((parts (cdr (lisply-swank-anatomy object)))
         (part (if (string-match-p "\\`[0-9]\\{1,15\\}\\'" name)
                   (nth (string-to-number name) parts)
                 (or (assoc name parts) (assoc-string name parts t)))))
    (cond ((null part)
           (lisply-swank-refuse :bad-argument "There is no part %s: this object has %d, from 0."
                                name (length parts)))
          ((null (cdr part)) (lisply-swank-refuse :bad-argument "Part %s has no value." name))
          (t (cadr part)))))

(defun lisply-swank--inspection (object page)
  "Return the record of this PAGE of OBJECT."
  (pcase-let* ((`(,summary . ,parts) (lisply-swank-anatomy object))
               (pages (max 1 (ceiling (length parts) lisply-swank--page-size)))
               (start (* (1- page) lisply-swank--page-size)))
    (when (> page pages)
      (lisply-swank-refuse :bad-argument "There is no page %d: the last is %d." page pages))
    (list :handle (lisply-swank--hold object)
          :printed (if (lisply-swank--frame-p object)
                       (lisply-swank--call-text object 300)
                     (lisply-swank-brief object 300))
          :summary summary :page page :pages pages
          :parts (cl-loop for (label . value) in (nthcdr start parts)
                          for number from start
                          repeat lisply-swank--page-size
                          collect (list :number number :label label
                                        :value (and value (lisply-swank-brief (car value) 160)))))))

(defun lisply-swank--branch-p (object)
  "Return non-nil if OBJECT is data whose parts say more than its printed form."
  (cond ((functionp object) nil)
        ((or (recordp object) (hash-table-p object)) t)
        ((or (consp object) (vectorp object))
         (or (and (consp object) (not (proper-list-p object)) (consp (cdr object)))
             (seq-some (lambda (item) (or (consp item) (vectorp item) (recordp item)
                                          (hash-table-p item)))
                       (if (or (vectorp object) (proper-list-p object))
                           object
                         (list (car object) (cdr object))))))))

(defun lisply-swank--tree-lines (object prefix path)
  "Return the lines of OBJECT and its parts, the first after PREFIX.
PATH has the objects that it is inside."
  (pcase-let* ((`(,summary . ,parts) (lisply-swank-anatomy object))
               (path (cons object path))
               (indent (make-string (* 2 (length path)) ?\s)))
    `(,(concat prefix summary)
      ,@(cl-loop for (label . rest) in parts
                 for number below 12
                 for value = (car rest)
                 for start = (format "%s%d: %s%s" indent number label
                                     (if (equal label "") "" " = "))
                 for branch = (lisply-swank--branch-p value)
                 for up = (and branch (cl-position value path))
                 append (cond ((null rest) (list (concat start "<unbound>")))
                              (up (list (format "%s<cycle: %d level%s up>"
                                                start (1+ up) (if (zerop up) "" "s"))))
                              ((and branch (< (length path) 3))
                               (lisply-swank--tree-lines value start path))
                              (t (list (concat start (lisply-swank-brief value 100))))))
      ,@(and (nthcdr 12 parts) (list (format "%s... %d more" indent (- (length parts) 12)))))))

(defun lisply-swank--tree (object)
  "Return the record of OBJECT as a tree of small depth."
  (let ((lines (lisply-swank--tree-lines object "" nil))
        (record (lisply-swank--inspection object 1)))
    (list :handle (plist-get record :handle) :printed (plist-get record :printed) :view "tree"
          :summary (concat (mapconcat #'identity (seq-take lines 100) "\n")
                           (and (nthcdr 100 lines)
                                "\n... The rest is left out: give part to see one branch.")))))

(lisply-swank-define-operation "inspector/inspect" (code doubt handle frame part (page 1) view)
  "Show a PAGE of the parts of an object, or of its PART.
HANDLE, CODE or FRAME gives the object.  The default is the stop's error.
VIEW may be :tree, for nested parts."
  (when (eq view :why)
    (lisply-swank-refuse :unsupported "view=why needs an object that records how its slots were \
computed, as Gendl's do. Emacs Lisp has none."))
  (let* ((whole (cond (handle (lisply-swank--held handle))
                      (code (lisply-swank--evaluate-code code doubt frame))
                      (frame (lisply-swank--require-frame frame))
                      (t (lisply-swank--stop-condition (car lisply-swank--stops)))))
         (object (if part (lisply-swank--part whole part) whole)))
    (if view (lisply-swank--tree object) (lisply-swank--inspection object page))))

(provide 'lisply-swank-inspect)
;;; lisply-swank-inspect.el ends here
