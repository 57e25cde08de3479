"""Copies of an image whose threads compile, intern, print, collect and take locks.

COPIES=1000 gives the long form.
"""

import os

BUSY = """
(defvar *table* (make-hash-table))
(dotimes (n 10000) (setf (gethash n *table*) (list n)))
(defvar *shared* (make-hash-table :synchronized t))
(defvar *lock* (sb-thread:make-mutex :name "accounts"))
(defvar *accounts* (list 100 0))
(defvar *rounds* (make-array 7 :initial-element 0))
(defvar *failures* '())
(defvar *stop* nil)
(defgeneric size (thing))
(defpackage :scratch)

(defun chores (n)
  (list (lambda () (assert (= n (funcall (compile nil `(lambda () (length (make-list ,n))))))))
        (lambda () (unintern (intern (format nil "S~d" n) :scratch) :scratch))
        (lambda () (with-open-file (out "/dev/null" :direction :output :if-exists :append)
                     (pprint (list n *table* (make-list 50)) out)))
        (lambda () (sb-thread:with-mutex (*lock*)
                     (decf (first *accounts*))
                     (incf (second *accounts*))))
        (lambda () (setf (gethash n *shared*) (make-array 20000)) (remhash (- n 5) *shared*))
        (lambda () (sb-thread:join-thread
                    (sb-thread:make-thread
                     (lambda () (sb-alien:free-alien (sb-alien:make-alien char 9000))))))
        (lambda () (handler-bind ((warning #'muffle-warning))
                     (eval `(defmethod size ((thing (eql ,(mod n 4)))) ,n)))
                   (assert (= n (size (mod n 4)))))))

(defvar *threads*
  (loop for index below 7
        collect (let ((index index))
                  (sb-thread:make-thread
                   (lambda ()
                     (loop until *stop*
                           do (handler-case
                                  (funcall (nth index (chores (mod (aref *rounds* index) 99))))
                                (error (condition) (push (princ-to-string condition) *failures*)))
                              (when (zerop (mod (incf (aref *rounds* index)) 20))
                                (sleep 0.001))))))))"""

IN_THE_COPY = """
(progn (mapc #'funcall (chores 7))
       (sb-ext:gc)
       (prog1 (list (hash-table-count *table*) (reduce #'+ *accounts*))
         (clrhash *table*)))"""

IN_THE_END = """
(progn (setf *stop* t)
       (mapc #'sb-thread:join-thread *threads*)
       (sb-ext:gc :full t)
       (list *failures* (every #'plusp *rounds*) (reduce #'+ *accounts*)
             (loop for n below 10000 always (equal (gethash n *table*) (list n)))))"""


def test_every_copy_works_and_the_original_is_unharmed(start_agent):
    agent = start_agent()
    descriptors = '(length (directory "/proc/self/fd/*" :resolve-symlinks nil))'
    before = int(agent.eval(descriptors, timeout=300).value)
    assert agent.eval(BUSY).value == "*THREADS*"
    pauses, with_locks, refusals = [], 0, 0
    for _ in range(int(os.environ.get("COPIES", 8))):
        while "[error busy]" in (made := agent.image("copy", name="try", timeout=120)):
            refusals += 1  # A loaded machine may give no safe moment in time.
            assert refusals <= 3 + len(pauses) // 20, made
        pauses.append(int(made.find_one(r"paused for (\d+) ms")))
        with_locks += "half changed" in made
        count, total = agent.eval(IN_THE_COPY, image="try", timeout=120).value.strip("()").split()
        assert count == "10000"
        assert total == "100" or "accounts" in made
        agent.image("stop", name="try")
    assert agent.eval(IN_THE_END).value == "(NIL T 100 T)"
    assert int(agent.eval(descriptors).value) == before
    pauses.sort()
    print(
        f"{len(pauses)} copies, {refusals} refusals, {with_locks} with locks freed; "
        f"pause: median {pauses[len(pauses) // 2]} ms, longest {pauses[-1]} ms"
    )
