;;;; A staircase for the tests of names and reasons. They count on its line numbers.

(in-package :gdl-user)

(define-object plank (box)
  :input-slots ((density 500 :defaulting)
                (finish :oiled)
                (load-limit 150))
  :computed-slots ((mass (* (the volume) (the density)))
                   (margin (/ 1 (the load-limit)))))

(define-object rail (base-object)
  :input-slots (grip)
  :objects ((posts :type 'plank :sequence (:size 2) :length 1 :width 1 :height 3)))

(define-object flight (base-object)
  :input-slots (("Number. Floor to floor." rise 10 :settable)
                (density 700 :settable)
                (steps 5 :settable))
  :trickle-down-slots (density)
  :computed-slots ((riser (/ (the rise) (the steps)))
                   ;; The mass of the wood, less the rails.
                   ("Number. In kilograms."
                    mass (+ (sum-elements (the treads) (the-element mass))
                            (the stringer mass)))
                   (cost (* 2 (the mass)))
                   (margins (sum-elements (the treads) (the-element margin)))
                   (going (- (the pitch) 1))
                   (pitch (/ (the riser) (the going)))
                   (now (the rise) :uncached))
  :objects ((treads :type 'plank
                    :sequence (:size (the steps))
                    :length 3 :width 9 :height 1/10
                    :load-limit (- (the-child index) 2)
                    :center (make-point 0 (the-child index) (* (the riser) (the-child index))))
            (stringer :type 'plank :length 12 :width 1/5 :height 1
                      :parameters (list :finish :painted))
            (rails :type 'rail :sequence (:indices '(:left :right))))
  :hidden-objects ((gauge :type 'box :length 1 :width 1 :height (the riser)))
  :functions ((mass-of (count) (* count (the (treads 0) mass)))))

(defun shorten-flight (flight)
  (theo flight (set-slot! :steps 3)))
