;;; lisply-swank-cells.el --- Reading and restoring what code changes  -*- lexical-binding: t; -*-

;;; Commentary:

;; A cell is one thing that undo can put back.  Its key is (SORT SYMBOL . MORE):
;;
;;   function, value, special
;;   (method GENERIC QUALIFIERS SPECIALIZERS), (advice SYMBOL NAME)
;;   (property SYMBOL PROPERTY)   tests, classes and faces are among these
;;   (member VARIABLE ELEMENT)    of a hook or another list
;;   (local VARIABLE BUFFER), (key KEYMAP KEY), (face FACE ATTRIBUTE)
;;
;; Its state is a list of objects, or nil if it is empty.  Cells are read by
;; site, such as all that a symbol has, so that new ones are found too.

;;; Code:

(require 'lisply-swank-source)

(defconst lisply-swank--private-properties
  '( cl--generic advice--pending advice--saved-rewrite defalias-fset-function function-history
     autoload face face-modified hook--depth-alist event-symbol-element-mask event-symbol-elements
     modifier-cache)
  "Properties that Emacs keeps for itself, or that another sort of cell stands for.")

(defconst lisply-swank--defining-properties '(ert--test cl--class face-defface-spec)
  "Properties that are a definition of their symbol.")

(defvar lisply-swank--tokens (make-hash-table :test #'eq :weakness 'key))

(defun lisply-swank--token (object)
  "Return something that is `eql' only for OBJECT, and does not keep it alive."
  (cond ((or (symbolp object) (numberp object)) object)
        ((gethash object lisply-swank--tokens))
        (t (puthash object (make-symbol "token") lisply-swank--tokens))))

(defun lisply-swank--global-value (symbol)
  "Return the value of SYMBOL outside all bindings in a list, or nil if it is void."
  (condition-case nil (list (default-toplevel-value symbol)) (void-variable nil)))

(defun lisply-swank--generic (symbol)
  "Return the generic function of SYMBOL, unless something has replaced it."
  (when-let* ((generic (get symbol 'cl--generic))
              (function (lisply-swank--definition symbol)))
    (and (or (and (byte-code-function-p function) (cl-find generic (aref function 2)))
             (eq function (cl--generic-make-function generic)))
         generic)))


;;;; Reading

(defun lisply-swank--class-fields (class)
  "Return the fields of CLASS if it is EIEIO's, which redefines a class in place."
  (when (eq (type-of class) 'eieio--class)
    (cl-loop for index from 1 below (length class)
             collect (and (/= index (cl-struct-slot-offset 'eieio--class 'children))
                          (aref class index)))))

(defun lisply-swank--function-state (symbol)
  "Return the definition of SYMBOL, without its advice, and whether it is a macro."
  (when-let* ((definition (or (lisply-swank--generic symbol) (lisply-swank--definition symbol))))
    (list definition (eq (car-safe (symbol-function symbol)) 'macro))))

(cl-defgeneric lisply-swank--cells (site)
  "Return the cells of SITE that are not empty, each as (KEY STATE EXTRA).
EXTRA is needed to restore the cell, and is not compared."
  (pcase site
    (`(symbol ,symbol)
     `(,@(when-let* ((state (lisply-swank--function-state symbol)))
           `(((function ,symbol) ,state)))
       ,@(cl-loop for method in (when-let* ((generic (get symbol 'cl--generic)))
                                  (cl--generic-method-table generic))
                  collect `((method ,symbol ,(cl--generic-method-qualifiers method)
                                    ,(cl--generic-method-specializers method))
                            (,method)))
       ,@(cl-loop for layer = (advice--symbol-function symbol) then (advice--cdr layer)
                  while (advice--p layer)
                  for name = (or (alist-get 'name (advice--props layer)) (advice--car layer))
                  collect `((advice ,symbol ,(if (stringp name) name (lisply-swank--token name)))
                            (,(advice--car layer)
                             ,(funcall (if (fboundp 'advice--how) 'advice--how 'advice--where)
                                       layer)
                             ,(advice--props layer))))
       ,@(cl-loop for (property value) on (symbol-plist symbol) by #'cddr
                  when (and value (not (memq property lisply-swank--private-properties)))
                  collect `((property ,symbol ,property)
                            (,value ,@(lisply-swank--class-fields value))))))
    (`(variable ,symbol)
     `(,@(when-let* ((state (lisply-swank--global-value symbol))) `(((value ,symbol) ,state)))
       ,@(and (special-variable-p symbol) `(((special ,symbol) (t))))))
    (`(members ,symbol)
     (cl-loop for (element . later) on (car (lisply-swank--global-value symbol))
              collect `((member ,symbol ,(lisply-swank--token element)) (,element) ,later)))
    (`(locals ,symbol . ,buffers)
     (cl-loop for buffer in buffers
              when (and (buffer-live-p buffer) (local-variable-p symbol buffer)
                        (buffer-local-boundp symbol buffer))
              collect `((local ,symbol ,buffer) (,(buffer-local-value symbol buffer)))))
    (`(key ,map ,key)
     (when-let* ((binding (ignore-errors (lookup-key (symbol-value map) key)))
                 ((not (numberp binding))))
       `((,site (,binding)))))
    (`(face ,face)
     (cl-loop for (attribute) in (and (facep face) face-attribute-name-alist)
              collect `((face ,face ,attribute) (,(face-attribute face attribute)))))))


;;;; Restoring

(defun lisply-swank--set-function (symbol definition)
  "Give SYMBOL this DEFINITION, which may be a generic function.  Its advice stays."
  (let ((current-load-list nil)
        (generic (and (eq (type-of definition) 'cl--generic) definition)))
    (when generic
      (put symbol 'cl--generic generic))
    (defalias symbol (if generic (cl--generic-make-function generic) definition))))

(defun lisply-swank--restore-method (symbol qualifiers specializers method)
  "Make METHOD, or none, that of SYMBOL for QUALIFIERS and SPECIALIZERS."
  (let* ((live (lisply-swank--generic symbol))
         (generic (cl-generic-ensure-function symbol t))
         (slot (cl-struct-slot-offset 'cl--generic 'method-table))
         (table (aref generic slot))
         (present (car (cl--generic-member-method specializers qualifiers table))))
    (aset generic slot
          (remq nil (if present (cl-substitute method present table) (cons method table))))
    (when live
      (lisply-swank--set-function symbol generic))))

(defun lisply-swank--restore-property (symbol property state)
  "Give the PROPERTY of SYMBOL this STATE."
  (let ((present (get symbol property)))
    (when (and (not state) (lisply-swank--class-fields present))
      (dolist (parent (or (cl--class-parents present)
                          (list (cl-find-class 'eieio-default-superclass))))
        (cl-callf2 remq symbol (aref parent (cl-struct-slot-offset 'eieio--class 'children))))))
  (cl-loop for field in (cdr state)
           for index from 1
           unless (= index (cl-struct-slot-offset 'eieio--class 'children))
           do (aset (car state) index field))
  (if state (put symbol property (car state)) (cl-remprop symbol property))
  (when (and (facep symbol) (memq property '(face-defface-spec face-override-spec theme-face)))
    (dolist (frame (frame-list))
      (face-spec-recalc symbol frame))))

(cl-defgeneric lisply-swank--restore (key state extra present)
  "Give the cell KEY, which has the state PRESENT, this STATE and EXTRA."
  (let ((old (car state)))
    (pcase key
      (`(function ,symbol)
       (when-let* (((not state)) (generic (get symbol 'cl--generic)))
         (when (cl--generic-method-table generic)
           (error "It has other methods now"))
         (cl-remprop symbol 'cl--generic))
       (lisply-swank--set-function symbol (if (cadr state) (cons 'macro old) old)))
      (`(method . ,place) (apply #'lisply-swank--restore-method `(,@place ,old)))
      (`(advice ,symbol ,_)
       (when present
         (advice-remove symbol (or (alist-get 'name (nth 2 present)) (car present))))
       (when state
         (advice-add symbol (nth 1 state) old (nth 2 state))))
      (`(property ,symbol ,property) (lisply-swank--restore-property symbol property state))
      (`(value ,symbol)
       (unless (eq symbol (indirect-variable symbol))
         (error "Emacs cannot part a variable from its alias"))
       (with-temp-buffer
         (cond (state (set-default-toplevel-value symbol old))
               ((local-variable-if-set-p symbol)
                (error "Emacs cannot remove a variable that becomes local when it is set"))
               (t (makunbound symbol)))))
      (`(special ,symbol)
       (unless (or state (with-temp-buffer (local-variable-if-set-p symbol)))
         (internal-make-var-non-special symbol)))
      (`(member ,symbol ,_)
       (let* ((list (car (lisply-swank--global-value symbol)))
              (later (cl-member-if (lambda (element) (memq element extra)) list)))
         (set-default-toplevel-value
          symbol (if state `(,@(cl-ldiff list later) ,old ,@later) (remq (car present) list)))))
      (`(local ,symbol ,buffer)
       (with-current-buffer buffer
         (if state (set (make-local-variable symbol) old) (kill-local-variable symbol))))
      (`(key ,map ,key) (define-key (symbol-value map) key old))
      (`(face ,face ,attribute) (set-face-attribute face nil attribute old)))))

(defun lisply-swank--cell-name (key state)
  "Return the name of the cell KEY, which has or had STATE, for a reply."
  (cl-flet ((brief (object) (lisply-swank-brief object 60)))
    (pcase key
      (`(method ,symbol ,qualifiers ,specializers)
       (mapconcat #'brief `(,symbol ,@qualifiers ,specializers) " "))
      (`(advice ,symbol ,(or "trace-function-" 'trace-function-)) (format "the trace of %s" symbol))
      (`(advice ,symbol ,_) (format "the advice %s on %s" (brief (car state)) symbol))
      (`(member ,symbol ,_) (format "%s in %s" (brief (car state)) symbol))
      (`(local ,symbol ,buffer) (format "%s in the buffer %s" symbol (buffer-name buffer)))
      (`(key ,map ,key) (format "%s in %s" (key-description key) map))
      (`(face ,face ,attribute) (format "the %s of %s" attribute face))
      ((and `(property ,symbol ,property)
            (guard (not (memq property lisply-swank--defining-properties))))
       (format "the %s property of %s" property symbol))
      (_ (brief (cadr key))))))

(provide 'lisply-swank-cells)
;;; lisply-swank-cells.el ends here
