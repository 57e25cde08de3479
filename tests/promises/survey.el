;;; survey.el --- Print what our Emacs packages offer  -*- lexical-binding: t; -*-

(require 'lisply-bridge)
(require 'lisply-swank)

(mapatoms
 (lambda (symbol)
   (let ((name (symbol-name symbol)))
     (when (and (string-prefix-p "lisply-" name) (not (string-search "--" name)))
       (when (commandp symbol) (princ (format "command %s\n" name)))
       (when (custom-variable-p symbol) (princ (format "option %s\n" name)))
       (when (facep symbol) (princ (format "face %s\n" name)))))))

(map-keymap
 (lambda (key command)
   (when (and (symbolp command) (string-prefix-p "lisply-" (symbol-name command)))
     (princ (format "key %s runs %s\n" (single-key-description key) command))))
 lisply-bridge-activity-mode-map)
