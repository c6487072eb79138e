demo: {}
paper: {}
