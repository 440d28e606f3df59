mod cloud;
mod guests;
mod histories;
mod load_balancers;
mod resources;
mod routing;
mod site;
