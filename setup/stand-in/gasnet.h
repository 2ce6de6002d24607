/* UPC++ checks that this file exists. The real header is in gasnet-compat/include. */
