;;;; What a sync has done, and how that is told.

(in-package #:swank-bridge-runtime)

(defstruct outcome
  "What one sync has done."
  compiled recompiled removed reset broken obsolete duplicated
  (notes '())                           ; the compiler's, as (:severity S :count N)
  failed)

(defvar *outcome*)
(defvar *has-synced* nil "True once the image has code that ASDF's dates know nothing of.")

(defun replaced-p (key)
  "True if KEY was removed only for its name to become another kind of function or variable."
  (case (first key)
    ((:function :macro :generic) (fboundp (second key)))
    ((:constant :symbol-macro) (boundp (second key)))))

(defun outcome-text (outcome &optional unsaid)
  "What OUTCOME did, in a line or two. The entries UNSAID are those that the agent asked for."
  (let* ((compiled (set-difference (outcome-compiled outcome) unsaid))
         (removed (remove-if #'replaced-p (reverse (outcome-removed outcome))))
         (orphans (loop for key in removed
                        for symbol = (key-symbol key)
                        when (and symbol
                                  (member (first key)
                                          '(:function :macro :generic :method :slot-reader
                                            :structure-function))
                                  (not (fboundp (second key))))
                          append (remove-if (lambda (entry) ; a slot's name is no call
                                              (defining-form `(:class ,(third key)) entry))
                                            (callers symbol))
                        when (eq (first key) :object-type)
                          append (remove-if-not (lambda (entry) (names-type-p entry symbol))
                                                (mapcar #'car (mentioners symbol))))))
    (flet ((in-order (entries) (sort (remove-duplicates (copy-list entries)) #'entry<)))
      (findings-text
       (finding (in-order (remove-if #'effect-p compiled)) "Compiled ~a")
       (finding (in-order (remove-if-not #'effect-p compiled)) "Ran ~a")
       (finding removed "Removed ~a" #'key-label)
       (finding (in-order (remove-if (lambda (entry) (defines-p entry :proclamation))
                                     (set-difference (outcome-recompiled outcome)
                                                     (append unsaid compiled))))
                "Recompiled ~a")
       (finding (outcome-reset outcome) "Reset ~a" #'key-label)
       (and (outcome-obsolete outcome)
            (finding (remove-if-not (lambda (entry) (defines-p entry :structure))
                                    (outcome-compiled outcome))
                     "Old instances of ~a no longer work"))
       (finding (outcome-duplicated outcome)
                "Defined more than once, and as in a build the last wins: ~a" #'placed-label)
       (finding (in-order (append orphans (outcome-broken outcome)))
                "Now broken: ~a" #'placed-label)))))
