;;;; What a library with a language of its own can teach the bridge about showing it.
;;;;
;;;; The part NAME-conventions answers the questions below, and is loaded once the image has the
;;;; package NAME. The answers change only what the bridge prints and understands.
;;;;
;;;;   :TITLE object           text to print in place of the object
;;;;   :NAME name              text for the name of a function or a variable
;;;;   :CALL name arguments    (name . arguments) to show for a frame
;;;;   :OWNER name             :SYSTEM or :HIDDEN, for a function that is not the user's
;;;;   :LOCATION name location a better source location for that function
;;;;   :INTERNAL symbol        true if it is neither to be suggested nor shown as a local
;;;;   :FUNCTION text          the name of the function that TEXT stands for
;;;;   :NEAR text              such texts that are spelt like TEXT
;;;;   :HINT condition         the likely mistake and its remedy
;;;;   :JOB                    nothing: a job is about to run

(in-package #:swank-bridge-runtime)

(defvar *conventions* '() "(question . function) for each answer that a library has.")

(defmacro define-convention (question (&rest parameters) &body body)
  `(push (cons ,question (lambda ,parameters ,@body)) *conventions*))

(defun convention (question &rest arguments)
  "The first answer to QUESTION, or NIL. One that fails, as it may in another version, is none."
  (loop for (key . function) in *conventions*
          thereis (and (eq key question) (ignore-errors (apply function arguments)))))

(defvar *sought-conventions* '() "The parts that were tried. One that fails is not tried again.")

(defun learn-conventions ()
  (loop for (part) in *parts*
        for end = (search "-conventions" part)
        when (and end
                  (not (member part *sought-conventions*))
                  (find-package (string-upcase (subseq part 0 end))))
          do (catch 'refusal (require-part part))
             (push part *sought-conventions*))
  (convention :job))

(defun titled-p (object)
  (and (typep object 'standard-object) (convention :title object) t))

(defun write-title (stream object)
  (write-string (convention :title object) stream))

(defun call-with-titles (function)
  "Call FUNCTION while the pretty printer, in this thread alone, gives objects their titles."
  (if (assoc :title *conventions*)
      (let ((*print-pprint-dispatch* (copy-pprint-dispatch)))
        (set-pprint-dispatch '(satisfies titled-p) 'write-title -1)
        (funcall function))
      (funcall function)))
