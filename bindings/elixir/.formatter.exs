[inputs: ["*.exs", "{lib,test}/**/*.{ex,exs}", "../../{bench,examples}/*.exs"]]
