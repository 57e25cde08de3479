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
  (ignore-errors (probe-file (or (symbol-value (gendl :*gs-path*))
                                 (funcall (gendl :find-gs-path :glisp))))))

(defun want-of-ghostscript ()
  (format nil "Gendl draws with Ghostscript, which it cannot find~@[ at ~a~]. Install it where the ~
               image runs (apt install ghostscript, or brew install ghostscript), then evaluate ~
               (glisp:set-gs-path)."
          (symbol-value (gendl :*gs-path*))))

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

(defun drawing-octets (drawing format)
  "DRAWING as Gendl writes it. In DXF it warns of each line's style, which nobody can mend."
  (progv (list (gendl :*gs-path*)) (list (ghostscript))
    (call-with-scratch-folder
     (lambda (folder)
       (let ((file (merge-pathnames "drawing.out" folder))
             (element-type (if (eq format :dxf) 'character '(unsigned-byte 8))))
         (with-open-file (out file :direction :output :element-type element-type)
           (handler-bind ((simple-warning (lambda (warning)
                                            (when (search "DXF" (princ-to-string warning))
                                              (muffle-warning warning)))))
             (eval `(,(gendl :with-format) (,(gendl format :geom-base) ,out
                                            :page-width ,(send-message drawing :page-width)
                                            :page-length ,(send-message drawing :page-length))
                     (,(gendl :write-the-object) ,drawing :cad-output)))))
         (file-octets file *export-bytes*))))))

(defun render-drawing (drawing caption format
                       &optional (dxf (lambda () (drawing-octets drawing :dxf))))
  "The values for RENDER. PDF and DXF need no Ghostscript, so they can be saved unseen."
  (let ((export (case format
                  (:pdf (drawing-octets drawing :pdf))
                  (:dxf (funcall dxf)))))
    (cond ((ghostscript)
           (values (drawing-octets drawing (if (eq format :jpeg) :jpeg :png)) caption export))
          (export
           (values nil (format nil "~a. There is no picture: ~a" caption (want-of-ghostscript))
                   export))
          (t (refuse :unsupported "~a" (want-of-ghostscript))))))

;;; A sheet is put together from Gendl's types, so as to add none to the image.

(defun view-panel (name)
  (let* ((view (make-geometry :base-view :projection-vector (projection-vector name)
                                         :view-scale 1 :view-center (gendl-point '(0 0 0))))
         (images (loop for axis in '((1 0 0) (0 1 0) (0 0 1))
                       collect (point-list (send-message view :view-point (gendl-point axis))))))
    (make-panel name (mapcar #'first images) (mapcar #'second images))))

(defun panel-view (panel leaves width height)
  "Gendl clips a view to its box. This one's covers the sheet, wherever its centre is."
  (destructuring-bind (x y) (panel-middle panel)
    (make-geometry :base-view
                   :objects leaves :projection-vector (projection-vector (panel-name panel))
                   :width (* 2 width) :length (* 2 height) :height 0
                   :center (gendl-point (panel-centre panel)) :view-scale (panel-scale panel)
                   :view-center (gendl-point (mapcar (lambda (across up) (+ (* x across) (* y up)))
                                                     (panel-across panel) (panel-up panel))))))

(defun annotation-view (lines legends width height)
  (let ((style '(:color "#1f5fbf" :line-thickness 0.6)) (origin (gendl-point '(0 0))))
    (make-geometry
     :base-view
     :width width :length height :height 0 :center origin :view-scale 1 :view-center origin
     :annotation-objects
     (append (loop for (start end) in lines
                   collect (make-geometry :line :start (gendl-point start) :end (gendl-point end)
                                                :display-controls style))
             (loop for legend in legends
                   collect (make-geometry :general-note
                                          :strings (legend-text legend) :font "Helvetica"
                                          :character-size (legend-height legend)
                                          :start (gendl-point (legend-start legend))
                                          :display-controls style))))))

(defun drawing-of (views width height)
  (let ((drawing (make-geometry :base-drawing :page-width width :page-length height)))
    (setf (slot-value drawing (gendl :views :gdl-acc)) (list views nil t))
    drawing))

(defun call-with-marked (leaves function)
  "Gendl looks in this table before it asks an object for its style, so the model is not changed."
  (let ((styles (make-hash-table)) (variable (gendl :*display-controls*)))
    (dolist (leaf leaves)
      (setf (gethash leaf styles) '(:color "#e00000" :line-thickness 2.5)))
    (progv (list variable) (list (if leaves styles (symbol-value variable)))
      (funcall function))))

(defun dxf-layer (name colour leaves panels)
  (list name colour
        (loop with strokes = (leaves-strokes leaves)
              for panel in panels
              append (loop for stroke in strokes
                           collect (mapcar (lambda (point) (on-sheet panel point)) stroke)))
        (loop for leaf in leaves
              when (geometric-p leaf :text-line)
                append (loop for panel in panels
                             collect (make-legend
                                      (send-message leaf :%text-to-draw%)
                                      (on-sheet panel (point-list (send-message leaf :corner)))
                                      (* (panel-scale panel)
                                         (send-message leaf :character-size)))))))

(defun marked-leaves (mark objects leaves)
  (let ((drawn (make-hash-table))
        (marked (drawn-leaves (marked-objects mark (first objects)))))
    (dolist (leaf leaves)
      (setf (gethash leaf drawn) t))
    (or (remove-if-not (lambda (leaf) (gethash leaf drawn)) marked)
        (refuse :bad-argument "mark yields a part that is not in the picture: it is hidden, or ~
                               belongs to something else. Add it to a list in code."))))

(defun sheet-caption (objects views leaves marked request)
  (let ((strokes (leaves-strokes leaves))
        (lineless (remove-if-not #'own-drawing-p leaves)))
    (format nil "~:[~a~*~;~*~d objects~], ~{~a~^, ~} view~p, ~
                 ~:[with no lines~;overall ~:*~a (x, y, z)~]~@[; ~{~a in red~@[, ~a~]~}~]~
                 ~@[; the DXF lacks the parts that are not lines or text (~{~a~^, ~})~]"
            (rest objects) (type-phrase (first objects)) (length objects) views (length views)
            (and strokes (overall-size strokes))
            (and marked (list (one-line (viewing-mark request))
                              (let ((own (leaves-strokes marked))) (and own (overall-size own)))))
            (and (eq (viewing-format request) :dxf)
                 (remove-duplicates (mapcar #'type-phrase lineless) :test #'string=)))))

(defun render-objects (objects request)
  (let* ((leaves (drawn-leaves objects))
         (views (or (viewing-views request) '("trimetric")))
         (panels (mapcar #'view-panel views))
         (width (or (viewing-width request) (if (rest views) 960 640)))
         (height (or (viewing-height request) (if (rest views) 720 480)))
         (sizes (case (viewing-sizes request) (:yes t) (:no nil) (t (rest views))))
         (marked (and (viewing-mark request) (marked-leaves (viewing-mark request) objects leaves)))
         (plain (if marked (remove-if (lambda (leaf) (member leaf marked)) leaves) leaves))
         (lines '())
         (legends '()))
    (arrange-panels panels (leaves-reach leaves) width height (or sizes (rest views)))
    (when (or sizes (rest views))
      (loop with strokes = (and sizes (leaves-strokes leaves))
            for panel in panels
            do (multiple-value-bind (more-lines more-legends) (panel-annotations panel strokes)
                 (setf lines (append lines more-lines) legends (append legends more-legends)))))
    (call-with-marked
     marked
     (lambda ()
       (render-drawing (drawing-of (cons (annotation-view lines legends width height)
                                         (loop for panel in panels
                                               collect (panel-view panel (append plain marked)
                                                                   width height)))
                                   width height)
                       (sheet-caption objects views leaves marked request)
                       (viewing-format request)
                       (lambda ()
                         (dxf-octets (list (dxf-layer "MODEL" 7 plain panels)
                                           (dxf-layer "MARKED" 1 marked panels)
                                           (list "NOTES" 5 lines legends))
                                     (first panels))))))))

(defmethod render :around (object request)
  (multiple-value-bind (objects others)
      (and (not (octets-p object)) (nested-objects object))
    (cond ((and objects others)
           (refuse :bad-argument "~a is among the objects, and cannot be drawn: it is not one of ~
                                  Gendl's. Leave it out."
                   (brief (first others))))
          ((and (geometric-p (first objects) :base-drawing) (null (rest objects)))
           (render-drawing (first objects)
                           (format nil "~a, with its own views and size~@[ (~{~a~^, ~}: not used)~]"
                                   (type-phrase (first objects)) (drawing-arguments request))
                           (viewing-format request)))
          (objects (render-objects objects request))
          ((and (null others) (or (consp object) (gendl-object-p object)))
           (refuse :bad-argument "There is nothing to draw: ~a is empty." (brief object)))
          (t (call-next-method)))))
