//! An MPI host file: one line for each adapter port, its server's name first.

use std::io::{self, Write};

use super::{host_name, one_line};
use crate::fabric::{Endpoint, EndpointId, Fabric};

pub(crate) fn write(fabric: &Fabric, order: &[EndpointId], out: &mut dyn Write) -> io::Result<()> {
    order.iter().try_for_each(|&host| {
        let Endpoint { name, port_guid, lid, .. } = &fabric[host];
        let server = host_name(name).unwrap_or_else(|| port_guid.to_string());
        writeln!(out, "{server} # portguid {port_guid} lid {lid} {}", one_line(name.trim()))
    })
}
