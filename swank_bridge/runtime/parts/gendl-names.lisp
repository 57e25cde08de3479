;;;; Gendl's objects, messages and frames, by the names that an engineer gives them.

(in-package #:swank-bridge-runtime)

(defparameter *gendl-tables*
  '("GDL-SLOTS" "GDL-INPUTS" "GDL-ACC" "GDL-TRICKLE-DOWNS" "GDL-RULE" "GDL-OUTPUT" "GDL-FORMAT")
  "The packages in which DEFINE-OBJECT keeps its own copies of the user's names.")

(defparameter *gendl-packages* '("GENDL" "GEOM-BASE" "COM.GENWORKS.LISP" "PDF" "TYPESET"))

(defun homed-in-p (symbol &rest packages)
  (and (symbolp symbol) (symbol-package symbol)
       (member (package-name (symbol-package symbol)) packages :test #'string=)))

(defun gendls-own-p (symbol)
  (apply #'homed-in-p symbol *gendl-packages*))

(defun gendl-internal-p (symbol)
  (and (gendls-own-p symbol) (not (external-p symbol)) (not (accessible-p symbol))))

(define-convention :internal (symbol)
  (or (apply #'homed-in-p symbol *gendl-tables*) (gendl-internal-p symbol)))

;;; Objects

(defun prints-itself-p (object)
  "True if the user has written a PRINT-OBJECT method for OBJECT."
  (loop for method in (compute-applicable-methods #'print-object (list object *standard-output*))
        for class = (first (method-specializers method))
          thereis (and (gendl-type-p class) (not (gendls-own-p (class-name class))))))

(define-convention :title (object)
  (and (typep object 'generic-function) (homed-in-p (generic-function-name object) "GDL-SLOTS")
       (format nil "#<message ~a>" (symbol-name (generic-function-name object)))))

(define-convention :title (object)
  (when (and (gendl-object-p object) (cached object :%name%) (not (prints-itself-p object)))
    (let ((*print-pretty* nil) (*print-circle* nil))
      (format nil "#<~a ~a>"
              (if (gendl-sequence-p object)
                  "sequence"
                  (prin1-to-string (class-name (class-of object))))
              (if (parent-of object) (path-text object) "root")))))

;;; Functions

(defun gendl-method (name)
  "If NAME, a frame's or a reference's, is that of a method that DEFINE-OBJECT has made: its
generic function, the name of its type, and the child if it passes that one an input."
  (when (and (typep name '(cons symbol (cons symbol cons)))
             (search "METHOD" (string (first name)))
             (homed-in-p (second name) "GDL-SLOTS" "GDL-INPUTS" "GDL-TRICKLE-DOWNS"))
    (destructuring-bind (type &optional child &rest more)
        (or (find-if #'consp (cddr name) :end 1) (cddr name))
      (declare (ignore more))
      (values (second name) type
              (loop while (consp child) do (setf child (second child))
                    finally (return (and (homed-in-p child "GDL-ACC") child)))))))

(define-convention :name (name)
  (multiple-value-bind (message type child) (gendl-method name)
    (cond (child (format nil ":~(~a for ~a~), in ~a"
                         (symbol-name message) (symbol-name child) (brief type)))
          (message (format nil "~(~a~) of ~a" (symbol-name message) (brief type)))
          ((homed-in-p name "GDL-SLOTS") (symbol-name name))
          ((and (homed-in-p name "GENDL") (string= name '+self-arg+)) "SELF"))))

(define-convention :call (name arguments)
  (multiple-value-bind (message type child) (gendl-method name)
    (declare (ignore type))
    (cond (child (list* (format nil "(:~a for ~a)" (symbol-name message) (symbol-name child))
                        (remove-if-not #'gendl-object-p arguments)))
          (message (cons (symbol-name message) arguments))
          ((and (consp name) (homed-in-p (second (member :in name)) "GDL-SLOTS" "GDL-INPUTS"))
           (cons (format nil "(~a in ~a)" (first name) (symbol-name (second (member :in name))))
                 arguments))
          ((and (typep name '(cons (eql :probe))) (homed-in-p (second name) "GDL-SLOTS"))
           (cons (format nil "(:PROBE ~a)" (symbol-name (second name))) arguments)))))

(define-convention :owner (name)
  (multiple-value-bind (message type) (gendl-method name)
    (cond (message (and (homed-in-p type "GENDL") :hidden)) ; these only hand a message on
          ((gendl-internal-p name) :hidden)
          ((gendls-own-p name) :system)
          ((typep name '(cons (eql lambda) (cons cons)))
           (and (some #'gendl-internal-p (second name)) :hidden)))))

(define-convention :location (name location)
  (multiple-value-bind (message type child) (gendl-method name)
    (let ((text (and message (source-text (second (assoc :file (rest location)))))))
      ;; Code that the macro has written itself is located at the start of the whole form.
      (when (and text (defined-word text (form-start text (position-offset (third location)
                                                                           nil text))))
        (narrowed-location location (find-class type) (or child message) (and child message))))))

(defun message-function (text)
  "The generic function of the message that TEXT, a bare name or a keyword, spells."
  (let ((symbol (and (not (find #\: text :start 1))
                     (find-symbol (tokenize-symbol-thoroughly text) :gdl-slots))))
    (and symbol (fboundp symbol) symbol)))

(define-convention :function (text)
  (let ((lisps (and (char/= #\: (char text 0)) (find-symbol (tokenize-symbol-thoroughly text)))))
    (and (not (and lisps (fboundp lisps) (not (macro-function lisps)) (not (system-p lisps))))
         (message-function text))))

(define-convention :near (text)
  (let ((names '()))
    (do-symbols (symbol :gdl-slots)
      (when (and (typo-distance text (symbol-name symbol)) (fboundp symbol))
        (push (symbol-name symbol) names)))
    (near-names text names)))
