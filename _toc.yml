root: book/index
