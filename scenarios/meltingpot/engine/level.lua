-- Wraps one of Melting Pot's levels, so that it replays exactly and draws sprites on request.

local grid_world = require 'system.grid_world'
local tensor = require 'system.tensor'
local tile = require 'system.tile'

-- The order of pairs() differs between two builds of a level, and the engine draws random numbers in that order.
local RANKS = {number = 1, string = 2}
local function before(a, b)
  if type(a) == type(b) then return a < b end
  return RANKS[type(a)] < RANKS[type(b)]
end

function pairs(entries)
  local keys, others = {}, {}
  for key in next, entries do
    local list = RANKS[type(key)] and keys or others
    list[#list + 1] = key
  end
  table.sort(keys, before)
  for _, key in ipairs(others) do keys[#keys + 1] = key end
  local at = 0
  return function()
    repeat at = at + 1 until keys[at] == nil or entries[keys[at]] ~= nil
    if keys[at] ~= nil then return keys[at], entries[keys[at]] end
  end
end

-- Each build of the kitchen warns that upstream's own scene relies on defaults.
require('common.log').warn = function() end

local api = {}

local function addText(name, describe)
  table.insert(api._observations, {name = name, type = 'String', shape = {0}, func = describe})
end

-- STACKS shows a row of cells, each with the sprite numbers that were last written to the property of that name.
local function addStacks(tileSet, cells, layers)
  local scene = tile.Scene{shape = {width = cells, height = 1}, set = tileSet}
  local stacks = tensor.Int32Tensor(1, cells, layers)
  function api:writeProperty(_, numbers)
    stacks:fill(0)
    local cell = 0
    for stack in numbers:gmatch('[^;]+') do
      cell = cell + 1
      local layer = 0
      for number in stack:gmatch('%d+') do
        layer = layer + 1
        stacks(1, cell, layer):val(tonumber(number))
      end
    end
    return 0
  end
  table.insert(api._observations, {
      name = 'STACKS', type = 'tensor.ByteTensor', shape = scene:shape(),
      func = function() return scene:render(stacks) end,
  })
end

-- What is where, from the game's objects and not from any picture. Only tests read it.
local function truth()
  local lines = {}
  for _, object in ipairs(api.simulation:getAllGameObjects()) do
    local position = object:getPosition()
    lines[#lines + 1] = table.concat({object:getState(), position[1], position[2], object:getOrientation()}, ' ')
  end
  return table.concat(lines, '\n')
end

function api:init(settings)
  local folder, cells = settings.wrappedLevel, tonumber(settings.stackCells)
  settings.wrappedLevel, settings.stackCells = nil, nil
  package.path = folder .. '/?.lua;' .. package.path
  local level = dofile(folder .. '/init.lua')
  for name, member in next, level do
    if name ~= 'init' then api[name] = member end
  end
  -- The level keeps neither of these, and cannot be asked for them twice.
  local tileSet, layers
  local World = grid_world.World
  function grid_world.World(config)
    layers = config.renderOrder
    return World(config)
  end
  function api:_createSprites(size)
    tileSet = level._createSprites(self, size)
    return tileSet
  end
  level.init(api, settings)
  addText('TRUTH', truth)
  if cells then
    addText('SPRITES', function() return table.concat(api._world:spriteNames(), ' ') end)
    addText('LAYERS', function() return table.concat(layers, ' ') end)
    addStacks(tileSet, cells, #layers)
  end
end

return api
