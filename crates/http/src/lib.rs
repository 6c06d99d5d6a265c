//! The HTTP interface of hotlist: routes, access keys and the console.
