"""Reading features, points and meshes of stored samples as arrays, without building trees."""
