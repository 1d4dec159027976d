"""The tracing compiler under the Keras API. Private: free to change between releases."""
