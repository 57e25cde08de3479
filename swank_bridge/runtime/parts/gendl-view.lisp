;;;; Drawing Gendl's objects.

(in-package #:swank-bridge-runtime)

(defun projection-vector (view)
  (loop for (name vector) on (symbol-value (gendl :*standard-views* :geom-base)) by #'cddr
        when (string-equal name (substitute #\- #\_ (string-left-trim ":" view)))
          return vector
        collect name into names
        finally (refuse :bad-argument "There is no view ~a. Choose from: ~(~{~a~^, ~}~)."
                        view names)))

(defun ghostscript ()
  (let ((path (or (symbol-value (gendl :*gs-path*))
                  (ignore-errors (funcall (gendl :find-gs-path :glisp))))))
    (or (ignore-errors (probe-file path))
        (refuse :unsupported "Gendl draws with Ghostscript, which it cannot find~@[ at ~a~]. ~
                              Install it where the image runs (apt install ghostscript, or brew ~
                              install ghostscript), then evaluate (glisp:set-gs-path)."
                path))))

(defun call-with-scratch-folder (function)
  "Gendl leaves its files behind when drawing fails, so it is given a folder that we remove."
  (let ((folder (loop with random = (make-random-state t)
                      for name = (format nil "swank-bridge-~36r/" (random (expt 36 12) random))
                      for path = (merge-pathnames name (funcall (gendl :temporary-directory :uiop)))
                      when (nth-value 1 (ensure-directories-exist path)) return path)))
    (unwind-protect
         (progv (list (gendl :*temporary-folder-function* :glisp)) (list (constantly folder))
           (funcall function folder))
      (ignore-errors (funcall (gendl :delete-directory-tree :uiop) folder :validate t)))))

(defun drawing-of (objects vector width height)
  "A page with one view. It is put together from Gendl's types, so as to add none to the image."
  (flet ((make (type &rest inputs)
           (apply (gendl :make-object) (gendl type :geom-base) inputs)))
    (let* ((drawing (make :base-drawing :page-width width :page-length height))
           (view (make :base-view :object-roots objects :projection-vector vector
                                  :width width :length height :height 0
                                  :center (send-message drawing :center))))
      (setf (slot-value drawing (gendl :views :gdl-acc)) (list (list view) nil t))
      drawing)))

(defun drawing-octets (drawing)
  (progv (list (gendl :*gs-path*)) (list (ghostscript))
    (call-with-scratch-folder
     (lambda (folder)
       (let ((file (merge-pathnames "picture.png" folder)))
         (with-open-file (out file :direction :output :element-type '(unsigned-byte 8))
           (eval `(,(gendl :with-format) (,(gendl :png :geom-base) ,out
                                          :page-width ,(send-message drawing :page-width)
                                          :page-length ,(send-message drawing :page-length))
                   (,(gendl :write-the-object) ,drawing :cad-output))))
         (file-octets file))))))

(defun geometric-p (object type)
  (ignore-errors (typep object (gendl type :geom-base))))

(defun render-objects (objects view width height)
  (dolist (object objects)
    (unless (geometric-p object :base-object)
      (refuse :bad-argument "A ~a has no geometry to draw: its type must mix in base-object."
              (type-phrase object))))
  (values (drawing-octets (drawing-of objects (projection-vector view) width height))
          (format nil "~:[~a~*~;~*~d objects~], ~(~a~) view"
                  (rest objects) (type-phrase (first objects)) (length objects) view)))

(defmethod render :around (object view width height)
  (let ((objects (cond ((and (consp object) (sequence-size object)) object)
                       ((ignore-errors (typep object (gendl :quantification)))
                        (send-message object :list-elements))
                       (t (list object)))))
    (cond ((geometric-p object :base-drawing)
           (values (drawing-octets object)
                   (format nil "~a, with its own views and size" (type-phrase object))))
          ((and objects (every #'gendl-object-p objects))
           (render-objects objects (or view "trimetric") (or width 640) (or height 480)))
          (t (call-next-method)))))
