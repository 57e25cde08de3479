;;;; Asking the person before the agent does what they have reserved, in the careful mode.
;;;;
;;;; Only the image can tell what a form would replace, so the job itself stops and asks. It must
;;;; not do so from inside the compiler, whose lock the person's answer needs.

(in-package #:swank-bridge-runtime)

(defun careful-p ()
  (eq (listener-value "*TRUST*") :careful))

(defun for-person-p ()
  "True in a job that does what the person has asked for in their review. No bridge has it."
  (null (session-connection (session))))

(defun require-consent (risks)
  "Return once the person allows RISKS, a list of phrases such as \"reset *orders*\"."
  (when (and risks *job*)
    (let ((job *job*)
          (text (join-labels (remove-duplicates risks :test #'string= :from-end t))))
      (unless (for-person-p)
        (destructuring-bind (refusal)
            (await :consent (lambda ()
                              (flush job)
                              (post (session) 0 (list :person :consent :key (job-id job)
                                                                       :text text))))
          (when refusal
            (refuse :declined "It would ~a. ~a" text refusal)))))))

(defun require-consent-for (forms)
  (when (and (careful-p) (not *short-of-stack*))
    (require-part "risks")
    (require-consent (mapcan 'form-risks forms))))

(defun answer-consent (session &key key refusal)
  "Let the job KEY go on, which has asked for consent. With REFUSAL, end its operation."
  (let ((job (find-job session key)))
    (when job
      (deliver job (list :consent refusal)))))
