//! The priority queues of hotlist: lanes and leases.
