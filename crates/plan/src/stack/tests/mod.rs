mod cloud;
mod histories;
mod load_balancers;
mod resources;
mod routing;
mod site;
